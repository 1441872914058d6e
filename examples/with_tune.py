"""Ray Tune: two learning rates for RLlib's PPO, and a run for each."""

import sys

import ray
from ray import tune
from ray.rllib.algorithms.ppo import PPOConfig

from rollscope.integrations.tune import RollscopeLoggerCallback

steps = int(sys.argv[1]) if sys.argv[1:] else 50_000
ray.init(num_cpus=2, include_dashboard=False)
config = (
    PPOConfig()
    .environment("CartPole-v1")
    .env_runners(num_env_runners=0)
    .training(train_batch_size_per_learner=256, num_epochs=4, lr=tune.grid_search([1e-4, 1e-3]))
)
run_config = tune.RunConfig(
    stop={"num_env_steps_sampled_lifetime": steps}, callbacks=[RollscopeLoggerCallback()]
)
tune.Tuner("PPO", param_space=config, run_config=run_config).fit()
