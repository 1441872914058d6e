"""Returns and lengths of episodes, from each step's rewards and end flags."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from rollscope.stats.logger import MetricsLogger
from rollscope.stats.scope import Scope
from rollscope.stats.values import as_floats


class EpisodeTracker:
    """Logs `episode/return`, `episode/length` and `episode/truncated`, and counts `episodes` and
    `env_steps`. The first three are means of the newest `window` episodes.

    Set `next_step_autoreset` for a vector environment that spends the step after an episode's
    end on its reset, as Gymnasium's do by default.
    """

    def __init__(
        self,
        logger: MetricsLogger | Scope,
        *,
        window: int | None = 100,
        next_step_autoreset: bool = False,
    ) -> None:
        self._logger = logger
        self._window = window
        self._next_step_autoreset = next_step_autoreset
        self.reset()

    def reset(self, which: Any = None) -> None:
        """Discard unfinished episodes: all, those in a vector's boolean mask, or some agents'."""
        if which is None:
            self._agents: dict[Hashable, tuple[float, int]] = {}
            self._returns = np.zeros(0)
            self._began = np.zeros(0, dtype=np.int64)  # the tick before each episode's first step
            self._resetting: list[int] = []
            self._tick = 0
        elif len(self._returns):
            self._returns[which], self._began[which] = 0.0, self._tick
            self._resetting = [env for env in self._resetting if self._began[env] > self._tick]
        elif isinstance(which, Iterable):
            for agent in which:
                self._agents.pop(agent, None)

    def step(self, reward: Any, terminated: Any, truncated: Any = False) -> None:
        """Take one step: numbers for one environment, arrays for a vector, dicts by agent."""
        try:
            if isinstance(reward, Mapping):
                self._step_agents(reward, terminated, truncated or {})
            else:
                self._step_vector(reward, terminated, truncated)
        except Exception as error:
            owner = self._logger._logger if isinstance(self._logger, Scope) else self._logger
            owner._misused("episodes", error)

    def _step_vector(self, reward: Any, terminated: Any, truncated: Any) -> None:
        if type(reward) is not np.ndarray or reward.ndim != 1:
            reward, terminated, truncated = map(as_floats, (reward, terminated, truncated))
        size = len(reward)
        if size != len(self._returns):
            if len(self._returns):
                raise ValueError(f"got {size} rewards for {len(self._returns)} environments")
            self._returns, self._began = np.zeros(size), np.full(size, self._tick)
        self._tick += 1
        self._returns += reward
        if self._resetting:
            self._returns[self._resetting] = 0.0  # a wrapper may have given the reset a reward
            size -= len(self._resetting)
            self._resetting = []
        self._logger.count("env_steps", size)
        if np.count_nonzero(terminated) or np.count_nonzero(truncated):
            ended = np.logical_or(terminated, truncated).nonzero()[0].tolist()
            for env in ended:
                length = self._tick - int(self._began[env])
                is_cut = not (terminated[env] if np.ndim(terminated) else terminated)
                self._log(self._logger, float(self._returns[env]), length, is_cut)
                self._returns[env], self._began[env] = 0.0, self._tick + self._next_step_autoreset
            self._logger.count("episodes", len(ended))
            self._resetting = ended if self._next_step_autoreset else []

    def _step_agents(
        self,
        rewards: Mapping[Any, Any],
        terminated: Mapping[Any, Any],
        truncated: Mapping[Any, Any],
    ) -> None:
        self._logger.count("env_steps")
        for agent, reward in rewards.items():
            total, length = self._agents.get(agent, (0.0, 0))
            self._agents[agent] = total + float(reward), length + 1
        for agent in list(self._agents):
            # RLlib ends every agent at once with the key "__all__".
            is_over = terminated.get(agent) or terminated.get("__all__")
            if is_over or truncated.get(agent) or truncated.get("__all__"):
                total, length = self._agents.pop(agent)
                for logger in (self._logger, self._logger.scope(str(agent))):
                    self._log(logger, total, length, not is_over)
                self._logger.count("episodes")

    def _log(self, logger: MetricsLogger | Scope, total: float, length: int, is_cut: bool) -> None:
        logger.log("episode/return", total, window=self._window)
        logger.log("episode/length", length, window=self._window)
        logger.log("episode/truncated", is_cut, window=self._window)
