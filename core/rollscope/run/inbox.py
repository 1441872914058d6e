"""The run's end of its workers' reports."""

import threading
from pathlib import Path

import msgspec
import zmq

from rollscope.link.address import LinkError, private_folder
from rollscope.link.waker import Waker
from rollscope.notices import Notices
from rollscope.run.roster import Roster
from rollscope.run.worker import Envelope
from rollscope.stats.logger import MetricsLogger
from rollscope.stats.metric import COUNTER, TIMER
from rollscope.stats.report import Report

_decode = msgspec.msgpack.Decoder(Envelope).decode
_MOST_IN_A_TURN = 4_096
_NOBLOCK, _SNDMORE = int(zmq.NOBLOCK), int(zmq.SNDMORE)


class Inbox:
    """Merges reports into `run` on a thread of its own. If it cannot listen, it warns."""

    def __init__(self, run: MetricsLogger, life: str, listen: bool, roster: Roster) -> None:
        self.address = "/nowhere"
        self._run = run
        self._roster = roster
        self._notices = Notices()
        self._closing = False
        self._thread: threading.Thread | None = None
        if not listen:
            problem = "call run.worker() in the run's own process, before the run ends"
            self._notices.misuse("listen", ValueError(problem))
            return
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.ROUTER)
        try:
            self.address = str(private_folder() / f"run-{life}")
            self._socket.bind(f"ipc://{self.address}")
        except (LinkError, zmq.ZMQError) as error:
            self._context.destroy(linger=0)
            self._notices.warn("listen", f"workers cannot report to this run: {error}")
            return
        self._waker = Waker()
        self._thread = threading.Thread(target=self._listen, name="rollscope inbox", daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Merge what has already arrived, and stop."""
        if self._thread is not None:
            self._closing = True
            self._waker.wake()
            self._thread.join(timeout=0.5)

    def _listen(self) -> None:
        poller = zmq.Poller()
        poller.register(self._socket, zmq.POLLIN)
        poller.register(self._waker, zmq.POLLIN)
        try:
            while not self._closing:
                poller.poll()
                self._take_waiting()
            self._take_waiting()
        finally:
            Path(self.address).unlink(missing_ok=True)
            self._waker.close()
            self._context.destroy(linger=100)

    def _take_waiting(self) -> None:
        reports, receipts = [], []
        for _ in range(_MOST_IN_A_TURN):
            try:
                sender = self._socket.recv(_NOBLOCK)
                envelope = _decode(self._socket.recv(_NOBLOCK))
            except zmq.Again:
                break
            except (msgspec.MsgspecError, ValueError) as error:
                self._notices.warn("unreadable", f"a worker's report could not be read: {error}")
                continue
            self._roster.hear(
                envelope.worker, envelope.source, envelope.number, envelope.parts, envelope.vitals
            )
            if envelope.parts:
                reports.append(_with_own_share(envelope))
            receipts.append((sender, envelope.receipt))
        if reports:
            self._run.merge(*reports)
        for sender, receipt in receipts:
            self._socket.send(sender, _SNDMORE)
            self._socket.send(receipt)


def _with_own_share(envelope: Envelope) -> Report:
    """The report, with each counter and timer once more under the worker's name."""
    own = {
        f"workers/{envelope.worker}/{key}": part
        for key, part in envelope.parts.items()
        if part.settings in (COUNTER, TIMER)
    }
    return Report(envelope.source, envelope.number, envelope.parts | own, {})
