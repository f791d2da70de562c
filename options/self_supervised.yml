# Trains on noisy images alone, in minutes on a CPU. The noise of adjacent pixels must be independent.
name: self_supervised
model_type: RCDMModel
manual_seed: 0

datasets:
  train:
    dataroot_lq: datasets/noisy
    gt_size: 96  # the network sees half of it
    batch_size_per_gpu: 8

network_g:
  type: NRTNet
  preset: tiny
  steps: 1
  channels: 3  # grayscale is repeated; set 1 for a faster network that takes only grayscale

train:
  self_supervised: true
  total_iter: 1500
  optim_g: {type: Muon, lr: 3e-3, weight_decay: 0.05, betas: [0.9, 0.99]}
  scheduler: {type: CosineAnnealingRestartLR, eta_min: 1e-4}
  warmup_iter: 30
  pixel_opt: {type: LogMSELoss, floor: 1e-6}  # a squared error, because its minimum is the mean of the noisy targets

logger:
  print_freq: 100
  save_checkpoint_freq: 500
