"""Typed configs and their files."""

import argparse
import dataclasses
import pickle
from pathlib import Path
from typing import ClassVar

import gymnasium
import pytest

import rollscope
from rollscope.config import (
    AlgorithmConfig,
    Config,
    ConfigError,
    Overrides,
    PolicySpec,
    Schedule,
    field,
    value_at,
)


class Network(Config):
    name: str = field(help="Has no default")
    hidden: list[int] = field(default=[64, 64], ge=1, le=512)


class DQNConfig(AlgorithmConfig):
    retired_fields: ClassVar = {"double_q": "it is always on"}

    lr: Schedule = 1e-3
    epsilon: Schedule = field(0.1, help="Chance of a random action", gt=0, lt=1, live=True)
    replay_capacity: int = field(50_000, ge=1, group="replay", aliases=["buffer_size"])
    network: Network = Network(name="mlp")
    late: Overrides = field({})

    def replay(self, **fields):
        return self.set_group("replay", **fields)

    def cross_check(self):
        if self.replay_capacity < self.train_batch_size:
            yield "replay_capacity", "must be train_batch_size or more"


def faults(call, *arguments, **options):
    with pytest.raises(ConfigError) as raised:
        call(*arguments, **options)
    return raised.value.faults


exported = (rollscope.Config, rollscope.AlgorithmConfig, rollscope.ConfigError)
assert exported == (Config, AlgorithmConfig, ConfigError)
assert issubclass(ConfigError, ValueError)

defaults = {
    "lr": 3e-4,
    "gamma": 0.99,
    "train_batch_size": 2048,
    "total_steps": 1_000_000,
    "seed": None,
    "explore": True,
    "env": None,
    "env_config": {},
    "num_workers": 0,
    "evaluation_interval": None,
    "evaluation_duration": 10,
    "evaluation_overrides": {},
    "evaluation_duration_unit": "episodes",
    "evaluation_num_workers": 0,
    "evaluation_parallel": False,
    "policies": {},
    "policy_mapping": None,
    "policies_to_train": None,
}
assert {name: AlgorithmConfig()[name] for name in defaults} == defaults
aliased = AlgorithmConfig(
    learning_rate=0.5,
    num_env_runners=3,
    evaluation_num_env_runners=2,
    evaluation_parallel_to_training=True,
    evaluation_duration="auto",
    evaluation_config={"explore": False},
    policy_mapping_fn={"a": "default"},
)
assert (aliased.lr, aliased.num_workers, aliased.evaluation_num_workers) == (0.5, 3, 2)
assert (aliased.evaluation_parallel, aliased.policy_mapping) == (True, {"a": "default"})
assert aliased.evaluation_config.num_workers == 2

# Building, reading and changing.
config = (
    DQNConfig()
    .environment(env="CartPole-v1", env_config={"map": {"size": 4, "walls": 1}})
    .training(lr=[[0, 1.0], [100, 0.5], [100, 0.25]], gamma=0.98, epsilon=0.05)
    .evaluation(interval=10, duration_unit="timesteps", overrides={"explore": False})
    .replay(capacity=10_000)
)
assert [value_at(config.lr, step) for step in (0, 50, 100, 999)] == [1, 0.75, 0.25, 0.25]
assert value_at(schedule=config.epsilon, step=5) == 0.05
assert config.buffer_size == config["replay_capacity"] == config.get("replay_capacity") == 10_000
assert ("gamma" in config, "gama" in config, config.get("gama", 1)) == (True, False, 1)
assert dict(config) == dict(config.items())
assert dict(config) == dict(zip(config.keys(), config.values(), strict=True))
config.seed = 1
config["total_steps"] = 5e4
config.update_from_dict({"env_config": {"map": {"size": 8}}})
config.update_from_args(["network.hidden.0=128", "late={gamma: 0.5}"])
assert (config.seed, config.total_steps, config.late) == (1, 50_000, {"gamma": 0.5})
assert (config.env_config, config.network.hidden) == ({"map": {"size": 8, "walls": 1}}, [128, 64])
evaluation = config.evaluation_config
assert (evaluation.explore, evaluation.gamma, evaluation.in_evaluation) == (False, 0.98, True)
assert (evaluation.evaluation_config, config.in_evaluation) == (None, False)

Record = dataclasses.make_dataclass("Record", ["gamma"])
for given in ({"gamma": 0.5}, Record(0.5), argparse.Namespace(gamma=0.5)):
    assert DQNConfig.from_dict(given).gamma == 0.5
assert DQNConfig.from_dict(config.to_dict()) == pickle.loads(pickle.dumps(config)) == config

# What is refused changes nothing.
before = config.copy()
for bad in (
    *({"gama": 0.9}, {"double_q": True}, {"gamma": True}, {"gamma": float("nan")}, {"lr": -1}),
    *({"epsilon": 0}, {"epsilon": 1}, {"network": {"hidden": [513]}}, {"replay_capacity": 1}),
    *({"lr": [[5, 1], [9, 0]]}, {"evaluation_overrides": {"gama": 0.9}}),
):
    assert faults(config.update_from_dict, {"seed": 2, **bad})
assert faults(config.replay, gamma=0.5)
assert faults(Network)[0].path == ("name",)
assert config == before
assert faults(config.copy().replay(capacity=1).freeze)

assert not config.is_frozen
assert config.freeze() is config
assert (config.is_frozen, config.copy().is_frozen, config.thaw().is_frozen) == (True, True, False)
assert faults(setattr, config, "seed", 2)
assert faults(config.network.hidden.append, 1)
assert faults(config.env_config["map"].update, size=1)
assert config.thaw() == config

# Files.
for name in ("dqn.yaml", "dqn.yml", "dqn.json", "dqn.toml"):
    config.save(name)
    assert DQNConfig.from_file(name) == config
file = Path("own.yaml")
file.write_text("lr: 1e-4  # tuned\ntotal_steps: 5.0e4\nexplore: no\nenv_config: {id: 25921e05}\n")
own = AlgorithmConfig.from_file(path=file, overrides=["gamma=0.5", "env=1.10"])
assert (own.lr, own.total_steps, own.explore, own.gamma) == (1e-4, 50_000, False, 0.5)
assert (own.env, own.env_config) == ("1.10", {"id": "25921e05"})
own.save(path=file)
assert file.read_text().startswith("lr: 1e-4  # tuned\n")
assert AlgorithmConfig.from_file(file) == own
file.write_text("seed: 1\ngama: 0.9\n")
(fault,) = faults(AlgorithmConfig.from_file, file)
assert (fault.path, fault.file, fault.line) == (("gama",), "own.yaml", 2)
assert "gamma" in fault.message

# Several policies.
assert (config.policy_ids, config.is_multi_agent) == (["default"], False)
assert config.policy_for("anyone") == "default"
space = gymnasium.spaces.Discrete(7)
policies = {
    "hunter": PolicySpec(policy_class=dict, overrides={"gamma": 0.5}),
    "prey": (None, space, None, {}),
    "judge": None,
}
team = AlgorithmConfig().multi_agent(
    policies=policies, policy_mapping={"wolf": "hunter"}, policies_to_train=["hunter"]
)
assert (team.policy_ids, team.is_multi_agent) == (["hunter", "prey", "judge"], True)
assert (team.policy_for("wolf"), team.policy_config("hunter").gamma) == ("hunter", 0.5)
assert (team.is_policy_to_train("hunter"), team.is_policy_to_train("prey")) == (True, False)
env = gymnasium.make("CartPole-v1")
specs = team.policy_specs(env=env, spaces={"judge": (space, space)}, default_class=list)
assert [spec.policy_class for spec in specs.values()] == [dict, list, list]
assert [s.observation_space for s in specs.values()] == [env.observation_space, space, space]
assert [s.action_space for s in specs.values()] == [env.action_space, env.action_space, space]
assert specs["hunter"].overrides == {"gamma": 0.5}
team.multi_agent(policy_mapping=str.lower, policies_to_train=lambda policy: policy == "prey")
assert (team.policy_for("PREY"), team.is_policy_to_train("prey")) == ("prey", True)
