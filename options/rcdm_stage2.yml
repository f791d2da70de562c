# Stage 2 of the paper, "fine training": unroll the sampler, and learn its timesteps.
name: rcdm_stage2
model_type: RCDMModel
scale: 1
num_gpu: 1  # for each process; with none, the CPU
manual_seed: 1  # other crops than stage 1's

datasets:
  train:
    name: SIDD
    type: RCDMPairedDataset
    dataroot_lq: datasets/SIDD/train/input_crops.lmdb  # from `rcdm prepare sidd`
    dataroot_gt: datasets/SIDD/train/gt_crops.lmdb
    io_backend:
      type: lmdb  # disk reads directories
    gt_size: 128
    use_hflip: true
    use_rot: true
    batch_size_per_gpu: 16  # the whole batch of the paper: use 8 on two GPUs
    num_worker_per_gpu: 6
  val:
    name: SIDD-val
    type: RCDMPairedDataset
    dataroot_lq: datasets/SIDD/val/input_crops.lmdb
    dataroot_gt: datasets/SIDD/val/gt_crops.lmdb
    io_backend:
      type: lmdb

network_g:  # its size comes from the checkpoint
  type: NRTNet
  steps: 4
  times: learned  # or even, for a uniform schedule

path:
  pretrain_network_g: experiments/rcdm_stage1/models/net_g_latest.pth
  resume_state: ~

train:
  stage: 2
  total_iter: 50000
  optim_g: {type: Adam, lr: 1e-6}
  times_lr: 1e-3  # the timestep predictor starts untrained
  scheduler: {type: CosineAnnealingRestartLR, eta_min: 1e-7}
  pixel_opt: {type: CharbonnierLoss, eps: 1e-6}
  # These two fit a 24 GB card, and change no result.
  accumulation: 2
  activation_checkpointing: true

val:
  val_freq: 5000
  save_img: false
  metrics:
    psnr: {type: rcdm_psnr}
    ssim: {type: rcdm_ssim}

logger:
  print_freq: 100
  save_checkpoint_freq: 5000
  use_tb_logger: true
