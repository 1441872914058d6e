import pytest

from rollscope.analysis.ranking import by_interest
from rollscope.journal.records import KeyInfo


@pytest.mark.parametrize(
    "keys",
    [
        ["episode/return", "eval/return", "train/entropy", "train/loss", "other", "system/cpu"],
        ["AverageEpRet", "Entropy", "LossPi", "MaxEpRet", "StdEpRet"],
        ["episode_reward_mean", "episode_len_mean", "episode_reward_max"],
        ["r", "l"],
    ],
)
def test_the_return_comes_first_and_its_extremes_late(keys):
    assert by_interest(KeyInfo(key, "scalar", "mean") for key in reversed(keys)) == keys


def test_numbers_in_keys_are_ordered_as_numbers():
    names = ["agent_2/speed", "agent_10/speed", "agent_100/speed"]
    assert by_interest(KeyInfo(name, "scalar", "mean") for name in reversed(names)) == names
