# Stage 1 of the paper, "prediction training": predict the path's derivative at t ~ U[0, 1].
name: rcdm_stage1
model_type: RCDMModel
scale: 1
num_gpu: 1  # for each process; with none, the CPU
manual_seed: 0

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

network_g:
  type: NRTNet
  preset: paper  # base is our fast variant of about the same size
  steps: 1  # in validation; a stage 1 network is best at one step

path:
  pretrain_network_g: ~
  resume_state: ~

train:
  stage: 1
  total_iter: 400000
  optim_g: {type: Adam, lr: 3e-4}
  scheduler: {type: CosineAnnealingRestartLR, eta_min: 1e-6}  # one cosine over total_iter
  pixel_opt: {type: CharbonnierLoss, eps: 1e-6}
  accumulation: 2  # two micro-batches, for a 24 GB card; the result is the same

val:
  val_freq: 10000
  save_img: false
  metrics:
    psnr: {type: rcdm_psnr}
    ssim: {type: rcdm_ssim}

logger:
  print_freq: 100
  save_checkpoint_freq: 10000
  use_tb_logger: true
