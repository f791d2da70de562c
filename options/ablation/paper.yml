# The paper's experiments with its own network on two GPUs, on the output of `rcdm prepare sidd`.
# The control and the diffusion baseline train for as many network calls as both stages together.
name: ablation_paper
processes: 2
every_run: [datasets:train:batch_size_per_gpu=8]
stage1: {options: rcdm_stage1.yml}
stage2: {options: rcdm_stage2.yml, force_yml: ["train:unroll_steps=[1, 2, 3, 4, 5]"]}
control: {options: rcdm_stage1.yml, force_yml: [train:noisy_end_share=1, train:total_iter=550000]}
diffusion:
  options: rcdm_stage1.yml
  force_yml:
    - model_type=GaussianDiffusionModel
    - "network_g={type: GaussianDiffusionNet, preset: paper, timesteps: 1000}"
    - train:total_iter=550000
