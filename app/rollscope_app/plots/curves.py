"""The curves of the plots on show. Large ones are read and built off the GUI thread."""

from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor

from rollscope.analysis.curve import Curve
from rollscope.errors import LoadError
from rollscope.session.run import LoadedRun

_AT_ONCE = 20_000  # points: about a millisecond

_Name = tuple[LoadedRun, str]


class Curves:
    """`on_ready` is called, on another thread, when a curve has been built there."""

    def __init__(self, on_ready: Callable[[], None] | None) -> None:
        self._on_ready = on_ready
        self._curves: dict[_Name, Curve] = {}
        self._building: dict[_Name, tuple[float, Future[Curve | None]]] = {}
        self._unreadable: set[_Name] = set()
        self._pool = ThreadPoolExecutor(1, "rollscope curves")

    def get(self, run: LoadedRun, key: str, smoothing: float) -> Curve | None:
        """The newest curve there is. Without `on_ready`, this waits until it is up to date."""
        name = (run, key)
        self._collect(name, smoothing)
        curve = self._curves.get(name)
        if name in self._building or name in self._unreadable:
            return curve
        fresh = curve if curve and curve.smoothing == smoothing else Curve(smoothing)
        if run.is_in_memory(key) and fresh.work_for(snapshot := run.snapshot(key)) <= _AT_ONCE:
            fresh.update(snapshot)
            self._curves[name] = fresh
            return fresh
        future = self._pool.submit(_build, run, key, smoothing)
        self._building[name] = (smoothing, future)
        if (on_ready := self._on_ready) is None:
            future.result()
            self._collect(name, smoothing)
        else:
            future.add_done_callback(lambda _: on_ready())
        return self._curves.get(name)

    def is_building(self, run: LoadedRun, key: str) -> bool:
        return (run, key) in self._building

    def keep_only(self, runs: Collection[LoadedRun], keys: Collection[str]) -> None:
        def is_wanted(name: _Name) -> bool:
            return name[0] in runs and name[1] in keys

        self._curves = {name: curve for name, curve in self._curves.items() if is_wanted(name)}
        self._unreadable = set(filter(is_wanted, self._unreadable))
        for name in [name for name in self._building if not is_wanted(name)]:
            self._building.pop(name)[1].cancel()

    def shut_down(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _collect(self, name: _Name, smoothing: float) -> None:
        if name not in self._building:
            return
        built_with, future = self._building[name]
        if built_with != smoothing and future.cancel():
            del self._building[name]
        elif future.done():
            del self._building[name]
            if curve := future.result():
                self._curves[name] = curve
            else:
                self._unreadable.add(name)


def _build(run: LoadedRun, key: str, smoothing: float) -> Curve | None:
    curve = Curve(smoothing)
    try:
        curve.update(run.snapshot(key))
    except LoadError:
        return None  # the run lists it among its problems
    return curve
