# The pretrained sRGB weights, trained on simulated pairs only. docs/model-card.md has the commands.
name: shipped
model_type: PhotoControlsModel
manual_seed: 11

datasets:
  train:
    type: SimulatedCameraDataset
    dataroot_gt: datasets/photos
    exclude: [
      # Held out for testing.
      gb82-dog.jpg, gb82-house.jpg, gb82-girl.jpg, clic-2684452d.jpg, clic-b939ac34.jpg,
      # These have noise of their own, which the network would learn to keep.
      clic-14ab4af2.jpg, clic-d79d465a.jpg, gb82-path.jpg, pexels-105518.jpg, pexels-172787.jpg, pexels-386148.jpg,
      pexels-417351.jpg, pexels-566459.jpg, pexels-568347.jpg, pexels-575717.jpg, unsplash-jad-limcaco-183877.jpg,
      unsplash-jake-hills-36605.jpg, unsplash-nasa-89127.jpg, unsplash-sean-afnan-244576.jpg,
    ]
    kinds: {developed: 42, in_camera: 18, resized: 2, edited: 7, grainy: 30, gaussian: 3, untouched: 4, textured: 5,
            fleecy: 2.5, base_iso: 14, remapped: 4, photon_counts: 3}
    gt_size: 112
    batch_size_per_gpu: 10
    num_worker_per_gpu: 0
  val:
    type: SimulatedCameraDataset  # on sample photos that training never sees
    gt_size: 192
    length: 96

network_g:
  type: RCDM
  backbone: {padding: symmetric}

path:
  pretrain_network_g: start.safetensors

train:
  stage: 2
  total_iter: 4800
  unroll_steps: [2, 2, 3, 3, 3, 3, 4, 5, 8]
  optim_g: {type: Muon, lr: 4e-4, weight_decay: 0.05, betas: [0.9, 0.98]}
  scheduler: {type: CosineAnnealingRestartLR, eta_min: 1e-5}
  warmup_iter: 100
  pixel_opt: {type: LogMSELoss, floor: 2e-5}
  perceptual_opt: {type: TextureLoss, loss_weight: 0.5}

val:
  val_freq: 2000
  metrics:
    psnr: {type: rcdm_psnr}

logger:
  print_freq: 500
  save_checkpoint_freq: 1000
