# The paper's experiments with `tiny` on a CPU, on the output of `rcdm prepare pairs`.
# The control and the diffusion baseline train for as many network calls as both stages together.
name: ablation_small
every_run:
  - datasets:train:dataroot_lq=datasets/pairs/train/input_crops.lmdb
  - datasets:train:dataroot_gt=datasets/pairs/train/gt_crops.lmdb
  - datasets:val:dataroot_lq=datasets/pairs/val/input_crops.lmdb
  - datasets:val:dataroot_gt=datasets/pairs/val/gt_crops.lmdb
  - val:val_freq=1000000
stage1: {options: quickstart.yml, force_yml: [train:noisy_end_share=0]}
stage2: {options: quickstart_stage2.yml}
control: {options: quickstart.yml, force_yml: [train:noisy_end_share=1, train:total_iter=3500]}
diffusion:
  options: quickstart.yml
  force_yml:
    - model_type=GaussianDiffusionModel
    - "network_g={type: GaussianDiffusionNet, preset: tiny, timesteps: 100}"
    - train:total_iter=3500
