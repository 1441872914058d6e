import argparse
import copy
import dataclasses
import json
import pickle
import subprocess
import sys

import numpy as np
import pydantic
import pytest

from rollscope.config import AlgorithmConfig, Config, ConfigError, Schedule, field, value_at
from tests.config.trainers import PPO, Network, Tanh, by_team


def test_group_methods_chain_and_change_only_what_they_are_given():
    config = PPO().environment("A", env_config={"a": {"x": 1}}).training(lr=1e-3, minibatch_size=8)
    assert config.environment(env_config={"a": {"y": 2}}).rollout(mode="complete") is config
    assert (config.env, config.lr, config.gamma, config.minibatch_size) == ("A", 1e-3, 0.99, 8)
    assert config.env_config == {"a": {"x": 1, "y": 2}}
    assert config.rollout_mode == "complete"


def test_a_field_of_another_group_is_refused():
    with pytest.raises(ConfigError, match='explore: belongs to the group "training"'):
        PPO().evaluation(explore=False)


@pytest.mark.parametrize(
    "misspell",
    [
        lambda c: PPO(gama=0.5),
        lambda c: PPO.from_dict({"gama": 0.5}),
        lambda c: c.update_from_dict({"gama": 0.5}),
        lambda c: setattr(c, "gama", 0.5),
        lambda c: c.__setitem__("gama", 0.5),
        lambda c: c["gama"],
        lambda c: c.training(gama=0.5),
        lambda c: c.update_from_args(["gama=0.5"]),
        lambda c: c.evaluation(overrides={"gama": 0.5}),
        lambda c: c.multi_agent(policies={"a": {"overrides": {"gama": 0.5}}}),
        lambda c: c.model_copy(update={"gama": 0.5}),
    ],
)
def test_a_misspelt_field_is_refused_with_the_nearest_name(misspell):
    config = PPO()
    with pytest.raises(ConfigError, match=r'unknown field "gama"; did you mean "gamma"\?'):
        misspell(config)
    assert config == PPO()


def test_free_form_sections_take_any_key():
    assert PPO(env_config={"gama": 1, 3: None}).env_config == {"gama": 1, 3: None}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("gamma", 7, "gamma: must be from 0 to 1"),
        ("gamma", "high", "gamma: must be a number"),
        ("gamma", True, "gamma: must be a number, not true"),
        ("gamma", float("nan"), "gamma: must be a number, not NaN"),
        ("lr", -1, "lr: must be 0 or more"),
        ("lr", float("nan"), "lr: must be a finite number"),
        ("lr", 10**400, "lr: must be a finite number"),
        ("lr", [[0, 1], [100, -1]], "lr: must be 0 or more"),
        ("lr", [[0, 1], [100, 1], [50, 1]], "lr: steps must be in order, but 50 follows 100"),
        ("lr", [[5, 1], [9, 1]], "lr: a schedule must start at step 0, not 5"),
        ("lr", [[0, 1], [0.5, 1]], "lr: steps must be whole numbers, and 0.5 is not"),
        ("num_workers", -3, "num_workers: must be 0 or more"),
        ("num_workers", 1.5, "num_workers: must be a whole number"),
        ("evaluation_duration", "x", 'evaluation_duration: must be a whole number, or "auto"'),
        ("network", {"hidden": [8, "x"]}, "network.hidden.1: must be a whole number"),
        ("network", {"hidden": [8, 0]}, "network.hidden: must be 1 or more"),
        ("network", {"dropuot": 0}, 'network: unknown field "dropuot"; did you mean "dropout"?'),
        ("evaluation_overrides", {"gamma": 7}, "evaluation_overrides.gamma: must be from 0 to 1"),
        (
            "rollout_mode",
            "truncat",
            'rollout_mode: must be "complete" or "truncate"; did you mean "truncate"?',
        ),
    ],
)
def test_a_bad_value_is_refused_however_it_is_set(name, value, message):
    for attempt in (lambda: PPO(**{name: value}), lambda: setattr(PPO(), name, value)):
        with pytest.raises(ConfigError) as caught:
            attempt()
        assert str(caught.value) == message


def test_numbers_are_taken_as_text_and_from_numpy():
    config = PPO(total_steps="5e4", lr="3e-4", seed=np.int64(3), gamma=np.float32(0.5))
    assert (config.total_steps, config.lr, config.seed, config.gamma) == (50000, 3e-4, 3, 0.5)
    assert type(config.total_steps) is type(config.seed) is int


def test_every_fault_is_reported_at_once_and_nothing_changes():
    config = PPO()
    with pytest.raises(ConfigError) as caught:
        config.update_from_dict(
            {"seed": 1, "gama": 1, "lr": -1, "minibatch_size": 9999, "policies_to_train": ["x"]}
        )
    paths = [fault.path for fault in caught.value.faults]
    assert sorted(paths) == [("gama",), ("lr",), ("minibatch_size",), ("policies_to_train",)]
    assert config == PPO()


def test_no_fault_is_made_up_from_the_stand_in_for_a_bad_value():
    with pytest.raises(ConfigError) as caught:
        PPO(minibatch_size=4096, train_batch_size="many")
    assert str(caught.value) == "train_batch_size: must be a whole number"


def test_a_chain_may_pass_through_an_invalid_combination_but_not_freeze_in_it():
    config = PPO().training(minibatch_size=4096)
    with pytest.raises(ConfigError, match=r"must not exceed train_batch_size \(2048\)"):
        config.freeze()
    assert config.training(train_batch_size=8192).freeze().is_frozen


def test_freeze_checks_what_was_edited_in_place():
    config = PPO()
    config.network.hidden.append(-1)
    with pytest.raises(ConfigError, match=r"network\.hidden: must be 1 or more"):
        config.freeze()


FROZEN_EDITS = [
    "c.lr = 1",
    "c['lr'] = 1",
    "del c.lr",
    "del c['lr']",
    "c.update_from_dict({'lr': 1})",
    "c.update_from_args(['lr=1'])",
    "c.training(lr=1)",
    "c.env_config['size'] = 1",
    "c.env_config.pop('walls')",
    "c.env_config['walls'].append(1)",
    "c.env_config['walls'][0]['x'] = 2",
    "c.env_config['tags'].add(2)",
    "c.env_config['map'][0] = 5",
    "c.lr[1][1] = 5",
    "c.network.dropout = 0.5",
    "c.network.hidden.sort()",
    "c.policies['a'].overrides['gamma'] = 0",
    "c.evaluation_config.lr = 1",
]


def full_config():
    return PPO(
        lr=[[0, 1e-3], [100, 0]],
        env_config={"walls": [{"x": 1}], "tags": {1}, "map": np.zeros(2)},
        policies=["a"],
        policy_mapping=by_team,
    )


@pytest.mark.parametrize("edit", FROZEN_EDITS)
@pytest.mark.parametrize(
    "travel", [lambda c: c, PPO.copy, copy.deepcopy, lambda c: pickle.loads(pickle.dumps(c))]
)
def test_a_frozen_config_refuses_every_edit(edit, travel):
    config = travel(full_config().freeze())
    with pytest.raises(ValueError, match=r"frozen|read-only"):
        exec(edit, {"c": config})
    assert config == full_config()


def test_a_frozen_field_raises_what_python_does_for_a_read_only_attribute():
    with pytest.raises(AttributeError):
        PPO().freeze().lr = 1


def test_a_config_shares_no_container_with_its_input_its_copies_or_its_class():
    given = {"walls": [1]}
    frozen = PPO(env_config=given).freeze()
    thawed = frozen.thaw()
    for walls in (given, thawed.env_config, frozen.to_dict()["env_config"]):
        walls["walls"].append(2)
    thawed.network.hidden.append(1)
    PPO().network.hidden.append(1)
    assert frozen.env_config == {"walls": [1]}
    assert frozen.network.hidden == PPO().network.hidden == [64, 64]


def test_equality_is_by_class_and_values():
    config = full_config()
    assert config == config.copy() == config.copy().freeze()
    assert config != config.copy().training(gamma=0.5)
    assert config != config.copy().environment(env_config={"map": np.ones(2)})
    assert Network() != Config()


def test_an_alias_writes_and_reads_the_same_field():
    config = PPO()
    config["lambda"] = 0.5
    assert config["lambda"] == config.gae_lambda == getattr(config, "lambda") == 0.5
    assert "lambda" in config
    assert "lambda" not in config.to_dict()
    with pytest.raises(ConfigError, match="two names"):
        PPO.from_dict({"lambda": 0.1, "gae_lambda": 0.2})


def test_a_retired_name_gives_its_advice():
    for attempt in (lambda: PPO(lr_schedule=[]), lambda: PPO().training(lr_schedule=[])):
        with pytest.raises(ConfigError, match='no longer used; give the schedule as "lr"'):
            attempt()


def test_a_config_reads_like_a_dict():
    config = Network(dropout=0.5)
    assert dict(config) == {**config} == {"hidden": [64, 64], "dropout": 0.5, "activation": Tanh}
    assert list(config) == ["hidden", "dropout", "activation"]
    assert (len(config), config.get("dropout"), config.get("x", 1)) == (3, 0.5, 1)
    with pytest.raises(KeyError):
        config["x"]
    with pytest.raises(AttributeError, match='did you mean "dropout"'):
        _ = config.dropuot


def test_dataclasses_and_namespaces_convert():
    args = dataclasses.make_dataclass("Args", ["gamma"])(0.5)
    assert PPO.from_dict(args) == PPO.from_dict(argparse.Namespace(gamma=0.5)) == PPO(gamma=0.5)
    with pytest.raises(ConfigError, match="from a mapping, not from list"):
        PPO.from_dict([1])


def test_what_cannot_be_serialised_is_recorded_by_name():
    config = full_config().environment(env_config={"thing": object()})
    plain = json.loads(json.dumps(config.to_dict()))
    assert plain["policy_mapping"] == "tests.config.trainers.by_team"
    assert plain["network"]["activation"] == "tests.config.trainers.Tanh"
    assert plain["env_config"]["thing"] == "builtins.object"


def test_a_name_is_never_imported():
    assert PPO.from_dict(PPO().to_dict()).network.activation is Tanh
    with pytest.raises(ConfigError, match=r"activation: must be a class.*in code"):
        Network(activation="pathlib.Path")


def test_a_subclass_with_a_new_default_keeps_the_range_and_the_checks():
    class Slow(PPO):
        lr: Schedule = 1e-5

        def cross_check(self):
            if self.gamma < 0.5:
                yield "gamma", "is too short-sighted"

    with pytest.raises(ConfigError) as caught:
        Slow(lr=-1, gamma=0.1, minibatch_size=9999)
    assert [fault.path[0] for fault in caught.value.faults] == ["lr", "minibatch_size", "gamma"]


def test_pydantic_validators_and_required_fields_work():
    class Job(Config):
        queue: str
        nodes: int = pydantic.Field(1, gt=0, alias="n")

        @pydantic.field_validator("queue")
        @classmethod
        def lower(cls, queue):
            return queue.lower()

    assert dict(Job(queue="GPU", n=2)) == {"queue": "gpu", "nodes": 2}
    with pytest.raises(ConfigError) as caught:
        Job(n=0)
    assert str(caught.value) == "queue: is required\nn: must be more than 0"


def test_a_check_that_raises_becomes_a_fault():
    class Ratio(Config):
        parts: int = field(1)

        def cross_check(self):
            if 10 % self.parts:
                yield "parts", "must divide 10"

    with pytest.raises(ConfigError, match="ZeroDivisionError"):
        Ratio(parts=0)


def test_data_that_holds_itself_is_refused():
    loop = {}
    loop["a"] = loop["b"] = loop
    with pytest.raises(ConfigError, match="env_config: nested more than"):
        PPO(env_config=loop)


def test_an_error_pickles():
    with pytest.raises(ConfigError) as caught:
        PPO(gama=1, lr=-1)
    assert pickle.loads(pickle.dumps(caught.value)).faults == caught.value.faults


@pytest.mark.parametrize(
    ("step", "value"), [(-1, 1), (0, 1), (25, 0.75), (99, 0.01), (100, 4), (150, 3), (10**9, 2)]
)
def test_a_schedule_interpolates_jumps_and_holds(step, value):
    config = AlgorithmConfig(lr=[(0, 1), (100, 0), (100, 4), (2e2, 2)]).freeze()
    assert value_at(config.lr, step) == pytest.approx(value)
    assert value_at(0.5, step) == 0.5


def test_using_a_config_loads_nothing_heavy():
    code = (
        "import sys; from rollscope.config import AlgorithmConfig as A, _live;"
        "A().update_from_args(['lr=1e-3']).freeze().to_dict(); print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "pydantic" in loaded
    assert not loaded & {
        "torch",
        "gymnasium",
        "ray",
        "PySide6",
        "pyarrow",
        "ruamel.yaml",
        "tomlkit",
    }
