from types import SimpleNamespace

import pytest
from gymnasium import spaces

from rollscope.config import ConfigError, PolicySpec
from tests.config.trainers import PPO, Tanh, by_team


def test_the_evaluation_config_is_a_full_config_whose_nested_overrides_keep_siblings():
    config = PPO(env_config={"map": {"size": 8, "fog": True}}, network={"dropout": 0.5})
    config.evaluation(overrides={"env_config": {"map": {"fog": False}}}, num_workers=2)
    config.evaluation(overrides={"network": {"hidden": [8]}})
    derived = config.evaluation_config
    assert type(derived) is PPO
    assert derived.env_config == {"map": {"size": 8, "fog": False}}
    assert (derived.network.hidden, derived.network.dropout, derived.num_workers) == ([8], 0.5, 2)
    assert (derived.in_evaluation, config.in_evaluation) == (True, False)
    assert derived.evaluation_config is None
    assert derived.thaw().freeze().evaluation_config is None
    assert config.env_config["map"]["fog"]


def test_a_misspelt_evaluation_override_is_refused():
    with pytest.raises(ConfigError, match='"explor"; did you mean "explore"'):
        PPO().evaluation(overrides={"explor": False})


def test_evaluation_overrides_are_never_silently_replaced():
    derived = (
        PPO().evaluation(overrides={"fragment_length": 50, "num_workers": 4}).evaluation_config
    )
    assert (derived.fragment_length, derived.num_workers) == (50, 4)
    with pytest.raises(ConfigError, match="evaluation_interval: cannot be overridden here"):
        PPO().evaluation(overrides={"evaluation_interval": 3})


def test_a_config_or_rllibs_key_may_give_the_overrides():
    assert PPO().evaluation(overrides=PPO(gamma=0.5)).evaluation_config.gamma == 0.5
    assert not PPO.from_dict({"evaluation_config": {"explore": False}})["evaluation_config"].explore


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"evaluation_overrides": {"train_batch_size": 8}}, "^evaluation_overrides.minibatch_size"),
        ({"policies": {"a": {"overrides": {"train_batch_size": 8}}}}, "^policies.a.overrides.mini"),
        ({"evaluation_parallel": True}, "needs evaluation_num_workers"),
        ({"evaluation_duration": "auto"}, "needs evaluation_parallel"),
        ({"evaluation_duration": 0}, "must be 1 or more"),
        ({"policies": ["red"], "policies_to_train": ["rde"]}, 'did you mean "red"'),
        (
            {"policies": ["red"], "policy_mapping": {"a": "blue"}},
            '^policy_mapping.a: "blue" is not',
        ),
        ({"policies": "red"}, "must be a list of policy ids"),
    ],
)
def test_a_fault_across_fields_is_reported_once(fields, message):
    with pytest.raises(ConfigError, match=message) as caught:
        PPO(**fields)
    assert len(caught.value.faults) == 1


@pytest.mark.parametrize(
    "policies",
    [
        ["a", "b"],
        {"b", "a"},
        {"a": None, "b": {}},
        {"a": PolicySpec(), "b": (None, None, None, None)},
    ],
)
def test_policies_become_one_form(policies):
    config = PPO().multi_agent(policies=["old"]).multi_agent(policies=policies)
    assert config.policies == {"a": PolicySpec(), "b": PolicySpec()}
    assert config.is_multi_agent


def test_a_single_agent_config_has_the_default_policy():
    config = PPO()
    assert not config.is_multi_agent
    assert config.policy_for("anyone") == "default"
    assert config.policy_config("default") == config


def test_a_policys_config_works_when_frozen_and_follows_later_changes():
    config = PPO(policies={"a": (Tanh, None, None, {"lr": 0.1}), "b": None})
    assert config.policy_config("a").gamma == 0.99
    config.training(gamma=0.5).freeze()
    assert (config.policy_config("a").gamma, config.policy_config("a").lr) == (0.5, 0.1)
    assert config.policy_config("b").lr == 3e-4


def test_agents_find_their_policies():
    config = PPO(policies=["red", "blue"], policies_to_train=["red"])
    assert config.policy_for("blue") == "blue"
    assert config.multi_agent(policy_mapping=by_team).policy_for("red_1") == "red"
    with pytest.raises(ConfigError, match='"green" is not among the policies'):
        config.policy_for("green_1")
    with pytest.raises(ConfigError, match="only the name of a function"):
        PPO.from_dict(config.to_dict()).policy_for("red_1")
    assert config.multi_agent(policy_mapping={"0": "blue"}).policy_for(0) == "blue"
    with pytest.raises(ConfigError, match='agent "1" has no policy'):
        config.policy_for(1)
    assert [config.is_policy_to_train(policy) for policy in config.policy_ids] == [True, False]
    config.multi_agent(policies_to_train=lambda policy: policy == "blue")
    assert [config.is_policy_to_train(policy) for policy in config.policy_ids] == [False, True]


def test_missing_spaces_come_from_the_arguments_then_the_environment():
    sizes = {"red_0": 2, "red_1": 2, "blue_0": 3}
    env = SimpleNamespace(
        possible_agents=list(sizes),
        observation_space=lambda agent: spaces.Discrete(sizes[agent]),
        action_space=lambda agent: spaces.Discrete(5),
    )
    own = spaces.Dict({"x": spaces.Discrete(7)})
    config = PPO(policies={"red": {"action_space": own}, "blue": None}, policy_mapping=by_team)
    given = {"blue": (None, spaces.Discrete(9))}
    red, blue = config.freeze().policy_specs(env, spaces=given, default_class=Tanh).values()
    assert (red.observation_space.n, blue.observation_space.n, blue.action_space.n) == (2, 3, 9)
    assert (red.action_space, red.policy_class) == (own, Tanh)
    sizes["red_1"] = 4
    with pytest.raises(ConfigError, match='differs for agents "red_0" and "red_1"'):
        config.policy_specs(env)
    with pytest.raises(ConfigError, match="observation_space: is not known"):
        config.policy_specs()


def test_checking_policies_with_overrides_copies_each_only_a_few_times(monkeypatch):
    copies, copy = [], PolicySpec._copied
    monkeypatch.setattr(PolicySpec, "_copied", lambda s, **how: copies.append(s) or copy(s, **how))
    league = {f"p{n}": {"overrides": {"lr": n}} for n in range(50)}
    assert PPO(policies=league).policy_config("p7").lr == 7
    assert len(copies) < 20 * len(league)
    league["p31"] = {"overrides": {"lr": -1}}
    with pytest.raises(ConfigError, match=r"^policies\.p31\.overrides\.lr: must be 0 or more$"):
        PPO(policies=league)
