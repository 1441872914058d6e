"""Agreement with the installed RLlib, where it is right. No Ray cluster is started."""

import warnings

import numpy as np
import pytest

from rollscope import MetricsLogger

VALUES = np.random.default_rng(0).normal(size=300).tolist()


@pytest.fixture
def Theirs():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

        yield MetricsLogger


@pytest.mark.parametrize(
    "settings",
    [
        *({"reduce": name} for name in ("mean", "sum", "min", "max", "ema")),
        *({"reduce": name, "window": 7} for name in ("mean", "sum", "min", "max")),
        {"reduce": "ema", "ema_coeff": 0.3},
    ],
    ids=str,
)
def test_one_logger_agrees(Theirs, settings):
    ours, theirs = MetricsLogger(), Theirs()
    for value in [*VALUES[:100], float("nan"), *VALUES[100:]]:
        ours.log(("a", "b"), value, **settings)
        theirs.log_value(("a", "b"), value, **settings)
    assert ours.peek("a") == pytest.approx(theirs.peek("a"))


def test_percentiles_last_and_series_agree(Theirs):
    ours, theirs = MetricsLogger(), Theirs()
    names = {"histogram": "percentiles", "last": "item", "series": "item_series"}
    for value in VALUES:
        for name, their_name in names.items():
            ours.log(name, value, reduce=name)
            theirs.log_value(name, value, reduce=their_name)
    expected = theirs.peek("histogram")
    assert {p: ours.summary("histogram").percentile(p) for p in expected} == pytest.approx(expected)
    assert (ours.peek("last"), ours.peek("series")) == (theirs.peek("last"), theirs.peek("series"))


def test_merging_equal_shares_agrees(Theirs):
    ours, theirs = MetricsLogger(root=True), Theirs(root=True)
    workers = [(MetricsLogger(), Theirs()) for _ in range(3)]
    for shares in np.reshape(VALUES, (2, 3, -1)):
        for (our_worker, their_worker), share in zip(workers, shares.tolist(), strict=True):
            for value in share:
                our_worker.count("steps", 2)
                their_worker.log_value("steps", 2, reduce="lifetime_sum")
                for name in ("mean", "sum", "min", "max", "ema"):
                    our_worker.log(name, value, reduce=name)
                    their_worker.log_value(name, value, reduce=name)
        ours.merge(*(worker.reduce() for worker, _ in workers), prefix="w")
        theirs.aggregate([worker.reduce() for _, worker in workers], key="w")
        latest = ours.peek("w/steps", latest_merged_only=True)
        assert latest == theirs.peek(("w", "steps"), latest_merged_only=True) == 300
        found, expected = ours.reduce(), theirs.reduce(compile=True)["w"]
        assert dict(found) == pytest.approx({f"w/{key}": value for key, value in expected.items()})
