# Scores a checkpoint on clean images with seeded Gaussian noise.
name: test_gaussian
model_type: RCDMModel

datasets:
  test:
    name: CBSD68
    type: GaussianNoiseDataset
    dataroot_gt: datasets/CBSD68
    sigma: 25

network_g:
  type: RCDM

path:
  pretrain_network_g: experiments/gaussian_sigma25/models/net_g_latest.pth

val:
  metrics:
    psnr: {type: rcdm_psnr}
