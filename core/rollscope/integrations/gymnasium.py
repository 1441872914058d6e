"""Episode tracking as a Gymnasium wrapper."""

from typing import Any, TypeVar, cast

from rollscope.stats.episodes import EpisodeTracker
from rollscope.stats.logger import MetricsLogger
from rollscope.stats.scope import Scope

_Env = TypeVar("_Env")


def track_episodes(env: _Env, logger: MetricsLogger | Scope, *, window: int | None = 100) -> _Env:
    """Wrap a Gymnasium environment, vector environment or PettingZoo parallel environment so
    that it logs its episodes, as `EpisodeTracker` does. Raises TypeError for anything else."""
    from rollscope.integrations import _env_wrappers as wrappers

    inner: Any = env
    wrapper = wrappers.wrapper_class(inner)
    next_step = wrapper is wrappers.TrackedVector and wrappers.resets_on_next_step(inner)
    tracker = EpisodeTracker(logger, window=window, next_step_autoreset=next_step)
    return cast(_Env, wrapper(inner, tracker))
