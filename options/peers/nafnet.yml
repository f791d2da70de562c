# NAFNet-16 through BasicSR's own SRModel, on the output of `rcdm prepare pairs`. `rcdm compare` takes this file afterwards.
name: nafnet
model_type: SRModel
scale: 1
num_gpu: auto

datasets:
  train:
    type: RCDMPairedDataset
    dataroot_lq: datasets/pairs/train/input_crops.lmdb
    dataroot_gt: datasets/pairs/train/gt_crops.lmdb
    gt_size: 64
    batch_size_per_gpu: 8
  val:
    type: RCDMPairedDataset
    dataroot_lq: datasets/pairs/val/input_crops.lmdb
    dataroot_gt: datasets/pairs/val/gt_crops.lmdb

network_g:
  type: SpandrelNet
  name: NAFNet
  width: 16
  enc_blk_nums: [1, 1, 2, 4]
  middle_blk_num: 4
  dec_blk_nums: [1, 1, 1, 1]

train:
  total_iter: 2400
  optim_g: {type: Adam, lr: 1e-3, betas: [0.9, 0.9]}
  scheduler: {type: CosineAnnealingRestartLR, eta_min: 1e-6}
  warmup_iter: 30
  ema_decay: 0.9
  pixel_opt: {type: LogMSELoss}

val:
  val_freq: 100000
  save_img: false
  metrics:
    psnr: {type: rcdm_psnr}

logger:
  print_freq: 50
  save_checkpoint_freq: 1000
  use_tb_logger: true
