# Fine-tunes the pretrained weights on one camera, after `rcdm prepare pairs NOISY CLEAN` and
# `rcdm export shipped.safetensors`.
name: finetune
model_type: RCDMModel
num_gpu: 1

datasets:
  train:
    name: pairs
    type: RCDMPairedDataset
    dataroot_lq: datasets/pairs/train/input_crops.lmdb
    dataroot_gt: datasets/pairs/train/gt_crops.lmdb
    gt_size: 96
    batch_size_per_gpu: 8
    num_worker_per_gpu: 0
  val:
    name: val
    type: RCDMPairedDataset
    dataroot_lq: datasets/pairs/val/input_crops.lmdb
    dataroot_gt: datasets/pairs/val/gt_crops.lmdb

network_g:  # the backbone comes from the checkpoint
  type: RCDM
  steps: 1

path:
  pretrain_network_g: shipped.safetensors

train:
  stage: 2
  total_iter: 1000
  optim_g: {type: Muon, lr: 2e-4, betas: [0.9, 0.99]}
  scheduler: {type: CosineAnnealingRestartLR, eta_min: 1e-5}
  warmup_iter: 30
  pixel_opt: {type: LogMSELoss}

val:
  val_freq: 250
  save_img: false
  metrics:
    psnr: {type: rcdm_psnr}
    ssim: {type: rcdm_ssim}

logger:
  print_freq: 100
  save_checkpoint_freq: 250
  use_tb_logger: true
