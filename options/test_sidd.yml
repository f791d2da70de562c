# Scores a checkpoint on SIDD validation, or on any other pairs.
name: test_sidd
model_type: RCDMModel
num_gpu: auto

datasets:
  test:
    name: SIDD-val
    type: RCDMPairedDataset
    # LMDBs, directories, or ValidationNoisyBlocksSrgb.mat and ValidationGtBlocksSrgb.mat
    dataroot_lq: datasets/SIDD/val/input_crops.lmdb
    dataroot_gt: datasets/SIDD/val/gt_crops.lmdb

network_g:  # its size and steps come from the checkpoint, unless they are given here
  type: NRTNet

path:
  pretrain_network_g: experiments/rcdm_stage2/models/net_g_latest.pth

val:
  save_img: false
  self_ensemble: false
  tile: 1024
  metrics:
    psnr: {type: rcdm_psnr}
    ssim: {type: rcdm_ssim}
