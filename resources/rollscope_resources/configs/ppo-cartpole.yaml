# The PPO demo on CartPole: rollscope demo ppo --config ppo-cartpole.yaml
# Fields that are left out keep their defaults.
env: CartPole-v1
num_workers: 2

total_steps: 400000
lr: 3e-4  # a number, or a schedule such as [[0, 1e-3], [400000, 1e-5]]
entropy_coeff: 0.01
clip_range: 0.2

evaluation_interval: 10
evaluation_overrides:
  explore: false
