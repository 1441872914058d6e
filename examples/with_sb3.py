"""Stable-Baselines3. Run `rollscope` beside it, and lower `learning_rate` in the Config tab."""

import sys

from stable_baselines3 import PPO

from rollscope.integrations.sb3 import RollscopeCallback

steps = int(sys.argv[1]) if sys.argv[1:] else 100_000
PPO("MlpPolicy", "CartPole-v1", n_steps=512).learn(steps, callback=RollscopeCallback())
