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
