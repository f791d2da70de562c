# Denoises DND's crops into image files. Only DND's server can score them: see `rcdm submit dnd`.
name: test_dnd
model_type: RCDMModel
num_gpu: auto

datasets:
  test:
    name: DND
    type: DNDDataset
    dataroot_lq: datasets/DND  # holds info.mat and images_srgb

network_g:
  type: NRTNet

path:
  pretrain_network_g: experiments/rcdm_stage2/models/net_g_latest.pth

val:
  save_img: true
  pbar: true
