"""Stable-Baselines3: `model.learn(100_000, callback=RollscopeCallback())`."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import HParam, KVWriter
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import VecMonitor, is_vecenv_wrapped

from rollscope.integrations import _sb3_config
from rollscope.integrations._feed import Feed
from rollscope.run.run import Run

__all__ = ["RollscopeCallback"]

_PUBLISH_SECONDS = 1.0
_WINDOW = 100  # episodes, as in SB3's own means


class RollscopeCallback(BaseCallback):
    """Records a call of `learn` as a run, which the app can pause, stop and edit.

    `name` defaults to the algorithm and environment. `options` go to `rollscope.init`, and the
    fields of a `config` are added to the model's own. With `reset_num_timesteps=False`, another
    call of `learn` with this callback and model goes on with the same run.
    """

    def __init__(self, name: str | None = None, **options: Any) -> None:
        super().__init__()
        self._name, self._extra = name, options.pop("config", None)
        self._options = {"control": True, **options}
        self._feed = Feed("", self._options)  # which checks the options at once
        self._run: Run | None = None
        self._timer: Any = None
        self._left_off: tuple[int, int] | None = None  # which model, and at which step

    @property
    def run(self) -> Run:
        """The run of the newest call of `learn`. Raises RuntimeError before the first."""
        if self._run is None:
            raise RuntimeError("this callback has no run yet; pass it to model.learn first")
        return self._run

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_run": None, "_timer": None}

    def _on_training_start(self) -> None:
        model = self.model
        self._abandon()
        for output in list(self.logger.output_formats):  # a logger from set_logger lives on
            if isinstance(output, _Output) and output.began != model.start_time:
                self.logger.output_formats.remove(output)
                output.callback._abandon()
        if self._left_off != (id(model), model.num_timesteps):
            self._feed = Feed(self._name or _sb3_config.name_of(model), self._options)
            self._episodes = _Episodes(model)
        knobs = _sb3_config.Knobs(model)
        given = self._options.get("live", ())
        live = [*knobs.names, *([given] if isinstance(given, str) else given)]
        config = _sb3_config.config_of(model, knobs, self._extra)
        self._run = self._feed.open(config=config, live=live)
        self._run.on_change(knobs.turn)
        self._uncounted, self._n_envs = 0, model.n_envs
        self._feed.before_publish(self._count_steps)
        self._output = _Output(self, model.start_time)
        self.logger.output_formats.append(self._output)
        self._publish()  # on a resume, this puts the counters back to the checkpoint's step

    def _on_rollout_start(self) -> None:
        self._time("rollout")

    def _on_rollout_end(self) -> None:
        self._time("learn")  # SB3 has no hook around `train`, which runs until the next rollout

    def _on_step(self) -> bool:
        # Most steps take no further call: after torch has emptied the caches, each costs dearly.
        self._uncounted += 1
        seen, run = self.locals, self._run
        assert run is not None
        if not self._feed.is_open:  # the user has finished it, or SIGTERM has
            return True
        try:
            if not self._episodes.is_monitored or True in seen["dones"].tolist():
                self._episodes.step(run, seen)
        except Exception as error:
            self._feed.misused("episodes", error)
        if self._feed.has_commands:
            self._time(None)  # a pause is no rollout time
            self._publish()
            self._time("rollout")
        elif time.monotonic() >= self._due:
            self._publish()
        return not run.should_stop

    def _count_steps(self, step: int, is_flush: bool) -> None:
        uncounted, self._uncounted = self._uncounted, 0
        if uncounted:
            self.run.count("env_steps", uncounted * self._n_envs)

    def _on_training_end(self) -> None:
        self._time(None)
        # What the last update logged, which SB3 never dumps.
        self._record(self.logger.name_to_value, self.model.num_timesteps)
        if self._output in self.logger.output_formats:
            self.logger.output_formats.remove(self._output)
        self._left_off = (id(self.model), self.model.num_timesteps)
        self._feed.finish(step=self.model.num_timesteps)

    def _abandon(self) -> None:
        """SB3 calls no hook when `learn` raises."""
        if self._feed.is_open:
            self._time(None)
        self._feed.finish("stopped", "learn() did not return")

    def _time(self, key: str | None) -> None:
        timer, self._timer = self._timer, None
        if self._feed.is_open:
            if timer is not None:
                timer.__exit__()
            if key is not None:
                self._timer = self.run.timer(key)
                self._timer.__enter__()

    def _publish(self) -> None:
        self.run.publish(self.model.num_timesteps)
        self._due = time.monotonic() + _PUBLISH_SECONDS

    def _record(self, values: Mapping[str, Any], step: int) -> None:
        if not self._feed.is_open:
            return
        for key, value in values.items():
            if isinstance(value, HParam):
                self.run.text(key, str(dict(value.hparam_dict)), step)
            elif isinstance(value, int | float | str | np.generic | np.ndarray | torch.Tensor):
                self._feed.anything(key, value, step)


class _Output(KVWriter):
    def __init__(self, callback: RollscopeCallback, began: float) -> None:
        self.callback, self.began = callback, began

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy of the model, say an opponent in self-play, takes the logger along but not the run.
        return _Output, (RollscopeCallback(), 0.0)

    def write(self, key_values: dict[str, Any], key_excluded: Any, step: int = 0) -> None:
        # A bare `logger.dump()` gives no step.
        if self.callback._feed.is_open:
            self.callback._record(key_values, step or self.callback.model.num_timesteps)
            self.callback._due = 0.0

    def close(self) -> None:
        pass


class _Episodes:
    """Monitor's word where there is one: the rewards that the model sees may be clipped or scaled,
    and its episodes may end with each life of a game."""

    def __init__(self, model: Any) -> None:
        self._normalizer = model.get_vec_normalize_env()
        self._returns = np.zeros(model.n_envs)
        self._lengths = np.zeros(model.n_envs, np.int64)
        self._is_whole = np.full(model.n_envs, model.num_timesteps == 0)
        try:
            env = model.get_env()
            self.is_monitored = is_vecenv_wrapped(env, VecMonitor) or any(
                env.env_is_wrapped(Monitor)
            )
        except (NotImplementedError, AttributeError):  # an adapter for a batched simulator
            self.is_monitored = False

    def step(self, run: Run, seen: Mapping[str, Any]) -> None:
        dones = seen["dones"]
        if not self.is_monitored:
            scaler = self._normalizer
            self._returns += scaler.get_original_reward() if scaler else seen["rewards"]
            self._lengths += 1
        if True not in dones.tolist():  # several times quicker than NumPy for a few flags
            return
        for env in np.flatnonzero(dones):
            info = seen["infos"][env]
            if (episode := info.get("episode")) is not None:
                self.is_monitored = True
                _log_episode(run, episode["r"], episode["l"], info)
            elif not self.is_monitored and self._is_whole[env]:
                _log_episode(run, self._returns[env], self._lengths[env], info)
            self._returns[env], self._lengths[env], self._is_whole[env] = 0.0, 0, True


def _log_episode(run: Run, total: Any, length: Any, info: Mapping[str, Any]) -> None:
    run.log("episode/return", total, window=_WINDOW)
    run.log("episode/length", length, window=_WINDOW)
    run.log("episode/truncated", bool(info.get("TimeLimit.truncated")), window=_WINDOW)
    run.count("episodes")
