# The pretrained raw weights. docs/model-card.md has the commands.
name: pretrained_raw
model_type: PhotoControlsModel
manual_seed: 11

datasets:
  train:
    type: SimulatedRawDataset
    dataroot_gt: datasets/photos
    exclude: [gb82-dog.*, gb82-house.*, gb82-girl.*, clic-2684452d.*, clic-b939ac34.*]  # held out for testing
    gt_size: 104
    batch_size_per_gpu: 10
    num_worker_per_gpu: 0
  val:
    type: SimulatedRawDataset  # on sample photos that training never sees
    gt_size: 192
    length: 48

network_g:
  type: RCDM
  backbone: {padding: symmetric}

path:
  pretrain_network_g: start.safetensors

train:
  stage: 2
  total_iter: 5600
  unroll_steps: [2, 2, 3, 3, 3, 3, 4, 5, 8]
  optim_g: {type: Muon, lr: 1e-3, weight_decay: 0.05, betas: [0.9, 0.98]}
  scheduler: {type: CosineAnnealingRestartLR, eta_min: 1e-5}
  warmup_iter: 100
  pixel_opt: {type: RawLoss, floor: 3e-4, mean_weight: 1.5}
  perceptual_opt: {type: TextureLoss, loss_weight: 0.2}

val:
  val_freq: 2000
  metrics:
    psnr: {type: rcdm_psnr}

logger:
  print_freq: 500
  save_checkpoint_freq: 500
