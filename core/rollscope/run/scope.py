"""A view of a run under a key prefix."""

from typing import TYPE_CHECKING, Any

from rollscope.stats.scope import Scope
from rollscope.stats.values import Key, part_name

if TYPE_CHECKING:
    from rollscope.run.run import Run


class RunScope(Scope):
    _logger: "Run"

    def scope(self, prefix: Key | int) -> "RunScope":
        return RunScope(self._logger, f"{self._prefix}/{part_name(prefix)}")

    def publish(self, step: int) -> None:
        """Publish this scope's keys alone."""
        self._logger._publish(step, self._prefix + "/")

    def text(self, key: Key, text: str, step: int | None = None) -> None:
        self._logger.text(self._key(key), text, step)

    def image(self, key: Key, image: Any, step: int | None = None) -> None:
        self._logger.image(self._key(key), image, step)

    def video(self, key: Key, frames: Any, step: int | None = None, *, fps: float = 30) -> None:
        self._logger.video(self._key(key), frames, step, fps=fps)
