"""`run.config` is frozen, and still is what the user passed."""

import argparse
import copy
import dataclasses
import pickle
import types

import pydantic
import pytest

import rollscope
from rollscope.config import ConfigError
from tests.config.trainers import PPO


@dataclasses.dataclass(slots=True)
class Net:
    hidden: list


@dataclasses.dataclass
class Args:
    lr: float
    net: Net

    @property
    def double(self):
        return 2 * self.lr


class NetModel(pydantic.BaseModel):
    hidden: list[int]


class Model(pydantic.BaseModel):
    lr: float = pydantic.Field(gt=0)
    net: NetModel


class Dotted(dict):
    def __getattr__(self, name):
        if name not in self:
            raise AttributeError(name)
        return self[name]


KINDS = {
    "dataclass": lambda: Args(0.1, Net([64])),
    "pydantic": lambda: Model(lr=0.1, net=NetModel(hidden=[64])),
    "argparse": lambda: argparse.Namespace(lr=0.1, net=argparse.Namespace(hidden=[64])),
    "namespace": lambda: types.SimpleNamespace(lr=0.1, net=types.SimpleNamespace(hidden=[64])),
    "dotted": lambda: Dotted(lr=0.1, net=Dotted(hidden=[64])),
}


def config_of(given):
    with rollscope.init(config=given) as run:
        return run.config


@pytest.mark.parametrize("travel", [lambda c: c, lambda c: pickle.loads(pickle.dumps(c))])
@pytest.mark.parametrize("kind", KINDS)
def test_it_keeps_its_attributes_and_refuses_every_edit(kind, travel):
    given = KINDS[kind]()
    config = travel(config_of(given))
    assert config == given
    assert given == config
    assert isinstance(config, dict if kind == "dotted" else type(given))
    for edit in (
        lambda: setattr(config, "lr", 1),
        lambda: setattr(config.net, "hidden", []),
        lambda: config.net.hidden.append(1),
    ):
        with pytest.raises(ConfigError, match="frozen"):
            edit()
    given.net.hidden.append(32)
    assert (config.lr, config.net.hidden) == (0.1, [64])
    assert rollscope.load("runs").runs[0].config == {"lr": 0.1, "net": {"hidden": [64]}}


def test_a_dataclass_keeps_its_methods_and_works_with_the_standard_library():
    config = config_of(Args(0.1, Net([64])))
    assert (config.double, repr(config)) == (0.2, "Args(lr=0.1, net=Net(hidden=[64]))")
    assert dataclasses.asdict(config) == {"lr": 0.1, "net": {"hidden": [64]}}
    assert dataclasses.replace(config, lr=0.5).double == 1.0
    for editable in (config.thaw(), copy.deepcopy(config)):
        editable.net.hidden.append(1)
        assert type(editable) is Args
    assert config.net.hidden == [64]


def test_a_model_still_dumps_and_copies():
    config = config_of(KINDS["pydantic"]())
    assert config.model_dump() == {"lr": 0.1, "net": {"hidden": [64]}}
    assert config.model_copy(update={"lr": 0.2}).lr == 0.2
    assert config.lr == 0.1


def test_a_dict_thaws_and_the_users_config_stays_editable():
    config = config_of({"net": {"hidden": [64]}})
    with pytest.raises(ConfigError, match="frozen"):
        config["net"]["hidden"] = []
    config.thaw()["net"]["hidden"].append(1)
    assert config == {"net": {"hidden": [64]}}
    given = PPO()
    assert config_of(given).is_frozen
    assert not given.is_frozen


def test_a_bad_config_or_live_name_is_refused_before_a_folder_is_made(tmp_path):
    with pytest.raises(ConfigError, match='did you mean "gamma"'):
        rollscope.init(config={"gamma": 0.9}, control=True, live=["gama"])
    with pytest.raises(ConfigError, match="must not exceed"):
        rollscope.init(config=PPO().training(minibatch_size=10**6))
    with pytest.raises(ValueError, match="cooperative"):
        rollscope.init(control="yes")
    assert not (tmp_path / "runs").exists()
