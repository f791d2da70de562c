# The network and the recipe of nafnet.yml, trained as the backbone of RCDM.
name: nafnet_rcdm
model_type: RCDMModel
manual_seed: 0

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
  type: RCDM
  steps: 1  # `rcdm compare` takes other counts, as in net_g_latest.pth@3
  times: even
  backbone:
    type: SpandrelNet
    name: NAFNet
    width: 16
    enc_blk_nums: [1, 1, 2, 4]
    middle_blk_num: 4
    dec_blk_nums: [1, 1, 1, 1]

train:
  total_iter: 620
  noisy_end_share: 0.75
  optim_g: {type: Muon, lr: 3e-3, weight_decay: 0.05, betas: [0.9, 0.99]}
  scheduler: {type: CosineAnnealingRestartLR, eta_min: 1e-4}
  warmup_iter: 30
  pixel_opt: {type: LogMSELoss}

val:
  val_freq: 100000
  metrics:
    psnr: {type: rcdm_psnr}

logger:
  print_freq: 50
  save_checkpoint_freq: 1000
