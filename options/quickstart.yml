# Stage 1 of `tiny`, in minutes on a CPU, with no data to download.
name: quickstart
model_type: RCDMModel
manual_seed: 0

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
  preset: tiny
  steps: 1

train:
  stage: 1
  total_iter: 2000
  noisy_end_share: 0.75  # the probability of t = 1, where sampling starts
  optim_g: {type: Muon, lr: 3e-3, weight_decay: 0.05, betas: [0.9, 0.99]}
  scheduler: {type: CosineAnnealingRestartLR, eta_min: 1e-4}
  warmup_iter: 30
  pixel_opt: {type: LogMSELoss}

val:
  val_freq: 1000
  metrics:
    psnr: {type: rcdm_psnr}
    ssim: {type: rcdm_ssim}

logger:
  print_freq: 100
  save_checkpoint_freq: 500
