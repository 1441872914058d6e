"""TorchRL: `Trainer(..., logger=RollscopeLogger())`."""

import os
import sys
import weakref
from collections.abc import Mapping
from types import FrameType
from typing import Any

from torchrl.record.loggers.common import Logger

from rollscope.integrations._feed import Feed
from rollscope.run.run import Run

__all__ = ["RollscopeLogger"]


class RollscopeLogger(Logger):  # type: ignore[misc]
    """Records a run called `exp_name` under `log_dir`. `options` go to `rollscope.init`.

    The run ends when a Trainer's `train` does, with `close()`, or at exit.
    """

    def __init__(
        self, exp_name: str = "torchrl", log_dir: str | os.PathLike[str] = "runs", **options: Any
    ) -> None:
        self._feed = Feed(exp_name, {"dir": os.fspath(log_dir), **options})
        self._names: set[str] = set()
        super().__init__(exp_name, os.fspath(self._feed.options["dir"]))

    @property
    def experiment(self) -> Run:
        """The run."""
        return self._feed.run

    @experiment.setter
    def experiment(self, _: object) -> None:
        """The base class assigns it at once, but a checkpoint may yet name the run to resume."""

    def _create_experiment(self) -> None:
        return None

    def __repr__(self) -> str:
        return f"RollscopeLogger(exp_name={self.exp_name!r}, log_dir={self.log_dir!r})"

    def log_scalar(self, name: str, value: Any, step: int | None = None, **kwargs: Any) -> None:
        if name not in self._names:
            self._names.add(name)
            self._end_with_calling_trainer()
        self._feed.anything(name, value, step)  # log_metrics sends lists and text this way too

    def log_str(self, name: str, value: str, step: int | None = None, **kwargs: Any) -> None:
        self._feed.run.text(name, value, step)

    def log_histogram(self, name: str, data: Any, **kwargs: Any) -> None:
        self._feed.spread(name, data, kwargs.get("step"))

    def log_hparams(self, cfg: Any) -> None:
        self._feed.configure(cfg)

    def log_video(self, name: str, video: Any, step: int | None = None, **kwargs: Any) -> None:
        """Of a batch of videos, the first is kept."""
        try:
            run: Any = self._feed.run
            run.video(name, video[0] if video.ndim == 5 else video, step, fps=kwargs.get("fps", 30))
        except Exception as error:
            self._feed.misused(name, error)

    def flush(self, timeout: float | None = None) -> None:
        self._feed.flush()

    def shutdown(self, timeout: float | None = None) -> None:
        self._feed.finish()
        self._service_shutdown = True

    def close(self, timeout: float | None = None) -> None:
        self.shutdown()

    def _checkpoint_state(self) -> dict[str, Any]:
        return {"id": self._feed.options.get("id")}

    def _load_checkpoint_state(self, state_dict: Mapping[str, Any]) -> None:
        if state_dict.get("id") is not None:
            self._feed.finish()
            self._feed.options |= {"id": state_dict["id"], "resume": True}

    def _end_with_calling_trainer(self) -> None:
        """A Trainer tells its logger nothing of itself or its end, so look for it on the stack."""
        trainer_class = getattr(sys.modules.get("torchrl.trainers.trainers"), "Trainer", None)
        frame: FrameType | None = sys._getframe()
        while trainer_class is not None and frame is not None:
            caller = frame.f_locals.get("self") if frame.f_code.co_name == "train" else None
            if isinstance(caller, trainer_class):
                served = _served.setdefault(caller, weakref.WeakSet())
                if self not in served and hasattr(caller, "_shutdown_ops"):
                    served.add(self)
                    caller.register_op("shutdown", self._training_ended)
                return
            frame = frame.f_back

    def _training_ended(self) -> None:
        self._names.clear()
        self._feed.finish()


_served: "weakref.WeakKeyDictionary[Any, weakref.WeakSet[RollscopeLogger]]" = (
    weakref.WeakKeyDictionary()
)
