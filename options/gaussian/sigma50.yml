# Color Gaussian denoising at σ = 50. docs/benchmarks.md gives the protocol, and how to train blind or on grayscale.
name: gaussian_sigma50
model_type: RCDMModel
manual_seed: 0

datasets:
  train:
    type: GaussianNoiseDataset
    dataroot_gt: datasets/DFWB  # any clean images
    sigma: 50
    gt_size: 128
    batch_size_per_gpu: 16
    num_worker_per_gpu: 6
  val:
    name: CBSD68
    type: GaussianNoiseDataset
    dataroot_gt: datasets/CBSD68
    sigma: 50

network_g:
  type: NRTNet
  preset: base
  steps: 1

train:
  total_iter: 300000
  noisy_end_share: 0.75
  optim_g: {type: AdamW, lr: 3e-4, weight_decay: 1e-4}
  scheduler: {type: CosineAnnealingRestartLR, eta_min: 1e-6}
  pixel_opt: {type: L1Loss}

val:
  val_freq: 4000
  metrics:
    psnr: {type: rcdm_psnr}

logger:
  print_freq: 1000
  save_checkpoint_freq: 4000
