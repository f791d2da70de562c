# Stage 2 after quickstart.yml.
name: quickstart_stage2
model_type: RCDMModel
manual_seed: 1

# A dataset with no type is simulated from sample photos. With dataroot_lq and dataroot_gt, it reads real pairs.
datasets:
  train:
    gt_size: 64
    batch_size_per_gpu: 16
    num_worker_per_gpu: 0
  val:
    gt_size: 128  # real pairs are scored whole

network_g:
  type: NRTNet
  steps: 3

path:
  pretrain_network_g: experiments/quickstart/models/net_g_latest.pth

train:
  stage: 2
  total_iter: 500
  unroll_steps: [1, 2, 3, 4, 5]  # sampled in each iteration, so that one checkpoint serves them all
  optim_g: {type: Muon, lr: 4e-4, weight_decay: 0.05, betas: [0.9, 0.99]}
  times_lr: 3e-3
  scheduler: {type: CosineAnnealingRestartLR, eta_min: 1e-5}
  warmup_iter: 20
  pixel_opt: {type: LogMSELoss}

val:
  val_freq: 500
  metrics:
    psnr: {type: rcdm_psnr}
    ssim: {type: rcdm_ssim}

logger:
  print_freq: 50
  save_checkpoint_freq: 250
