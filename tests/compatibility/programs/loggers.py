"""Loggers, reducers, reports and episodes, with no run."""

import json
import math
import os
import pickle

import gymnasium
import numpy as np
import pytest

import rollscope
from rollscope import EpisodeTracker, MetricsLogger


class Range(rollscope.Reducer):
    low, high = math.inf, -math.inf

    def add(self, values):
        self.merge([values.min(), values.max()])

    def state(self):
        return [self.low, self.high]

    def merge(self, state):
        self.low, self.high = min(self.low, state[0]), max(self.high, state[1])

    def value(self):
        return self.high - self.low


rollscope.register_reducer("range", Range)

# Every reducer, in one logger and merged from two.
expected = {"mean": 4, "sum": 16, "min": 1, "max": 8, "last": 5, "range": 7}
expected |= {"histogram": 4, "series": 4}
alone, first, second, root = (MetricsLogger(root=n == 3) for n in range(4))
for name in expected:
    alone.log(name, [1, 8, 2], reduce=name)
    alone.log(name, np.float32(5))
    first.log(name, np.array([1, 8, 2]), reduce=name)
    second.log(key=name, value=5.0, reduce=name)
root.merge(first.reduce(), second.reduce())
for logger in (alone, root):
    assert {name: logger.summary(name).value for name in expected} == expected
    assert logger.summary("histogram").percentile(50) == 3.5
    assert logger.summary("series").percentile(100) == 8
assert root.peek("mean") == 4

logger = MetricsLogger()
logger.log("ema", [10, 20], reduce="ema", ema_coeff=0.25)
logger.log("window", [1, 2, 3], window=2)
logger.log("exact", [1e16, 1, -1e16], reduce="sum")
logger.log("odd", [1, 3, math.nan, math.inf])
logger.log(("train", "loss"), 1)
logger.log({"train": {"kl": 2}})
logger.count("huge", amount=2**70)
logger.count("huge")
assert logger.peek("train") == logger.peek()["train"] == {"loss": 1, "kl": 2}
assert [logger.peek(key) for key in ("ema", "window", "exact")] == [12.5, 2.5, 1]
assert logger.peek("huge") == 2**70 + 1
assert logger.peek("absent", default=7) == 7
odd = logger.summary("odd")
assert isinstance(odd, rollscope.Summary)
assert (odd.value, odd.count, odd.mean, odd.std) == (2, 2, 2, 1)
assert (odd.min, odd.max, odd.sum, odd.nonfinite) == (1, 3, 4, 2)

report = pickle.loads(pickle.dumps(logger.reduce()))
assert isinstance(report, rollscope.Report)
assert (report["train/loss"], dict(report)["huge"]) == (1, 2**70 + 1)
assert logger.peek("exact") == 0
assert math.isnan(logger.peek("train/loss"))
logger.log("window", 5)
logger.log("ema", 0.5)
assert (logger.peek("window"), logger.peek("ema")) == (4, 9.5)

assert "train" in logger
logger.delete("train")
assert "train/loss" not in logger
logger.reset()
assert logger.peek() == {}

# Counters travel as what an interval added, and a report that comes twice counts once.
worker, root = MetricsLogger(), MetricsLogger(root=True)
worker.count("env_steps", 100)
early = worker.reduce()
worker.count("env_steps", 57)
late = worker.reduce()
assert late["env_steps"] == 57
root.merge(late, late, prefix="learner")
root.merge(early, prefix="learner")
assert root.peek("learner/env_steps", latest_merged_only=True) == 100
assert root.reduce()["learner/env_steps"] == 157
restored = MetricsLogger(root=True)
restored.load_state_dict(json.loads(json.dumps(root.state_dict())))
assert restored.peek("learner") == {"env_steps": 157}

# Timers and rates, by a clock of our own.
now = [0.0]
logger = MetricsLogger(clock=lambda: now[0])


@logger.timer("learn")
def learn():
    now[0] += 3


learn()
with logger.timer("learn"):
    now[0] += 1
assert (logger.peek("learn"), logger.summary("learn").count) == (2, 2)
logger.count("env_steps", 100)
logger.reduce()
logger.count("env_steps", 50)
now[0] += 1
rates = logger.throughput("env_steps")
assert (rates.since_reduce, rates.since_restore) == (50, 30)

agent = logger.scope("agents").scope("red")
agent.log("reward", 3, reduce="sum")
agent.count("moves", 2)
with agent.timer("act"):
    now[0] += 1
assert logger.peek("agents/red") == {"reward": 3, "moves": 2, "act": 1}

# Misuse raises in strict mode, and otherwise warns and goes on.
assert os.environ["ROLLSCOPE_STRICT"] == "1"
with pytest.raises((TypeError, ValueError)):
    logger.log("loss", "text")
del os.environ["ROLLSCOPE_STRICT"]
with pytest.warns(RuntimeWarning):
    logger.log("loss", "text")
logger.log("loss", 1)
assert logger.peek("loss") == 1

# Episodes of one environment, of a vector, and of several agents.
logger = MetricsLogger()
tracker = EpisodeTracker(logger, window=2)
tracker.step(100.0, True, False)
tracker.step(reward=1.0, terminated=False, truncated=False)
tracker.step(2.0, False, True)
tracker.step(5.0, True, False)
assert logger.peek("episode") == {"return": 4, "length": 1.5, "truncated": 0.5}
assert (logger.peek("env_steps"), logger.peek("episodes")) == (4, 3)

logger = MetricsLogger()
tracker = EpisodeTracker(logger, next_step_autoreset=True)
ends, never = np.array([[1, 0], [0, 0], [1, 0]], bool), np.zeros((3, 2), bool)
tracker.extend(np.array([[1.0, 9], [50, 9], [1, 9]]), ends, never)
tracker.reset(np.array([False, True]))
tracker.step(np.array([50.0, 4]), np.array([False, True]), never[0])
assert (logger.peek("episode/return"), logger.peek("episodes")) == (2, 3)

logger = MetricsLogger()
EpisodeTracker(logger).step({"red": 1, "blue": 3}, {"red": True, "blue": True}, {})
assert (logger.peek("episode/return"), logger.peek("blue/episode/return")) == (2, 3)

logger = MetricsLogger()
cartpole = gymnasium.make("CartPole-v1", max_episode_steps=3)
env = rollscope.track_episodes(cartpole, logger.scope("cart"), window=10)
env.reset(seed=0)
for _ in range(3):
    env.step(0)
assert logger.peek("cart/episode") == {"return": 3, "length": 3, "truncated": 1}
