"""RLlib, trained in a loop of your own."""

import sys

import ray
from ray.rllib.algorithms.ppo import PPOConfig

from rollscope.integrations.rllib import RollscopeCallback

steps = int(sys.argv[1]) if sys.argv[1:] else 50_000
ray.init(num_cpus=2, include_dashboard=False)
algorithm = (
    PPOConfig()
    .environment("CartPole-v1")
    .env_runners(num_env_runners=0)
    .training(train_batch_size_per_learner=256, num_epochs=4, lr=1e-3)
    .callbacks(RollscopeCallback)
    .build_algo()
)
for _ in range(steps // 256):
    algorithm.train()
algorithm.stop()
