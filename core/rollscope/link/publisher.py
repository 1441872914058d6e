"""The run's end of the link: it sends whatever of the journal the receiver lacks."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import zmq

from rollscope.journal import folder
from rollscope.journal.records import Start
from rollscope.journal.writer import SegmentWriter, read_range
from rollscope.link import messages
from rollscope.link.address import is_listening
from rollscope.link.messages import Chunk, Command, Have, Hello, Offer
from rollscope.link.waker import Waker
from rollscope.notices import warn

_HELLO_SECONDS = 1.0
_GATHER_SECONDS = 0.02  # between sends, so that a burst of publishes travels as one record
_IN_FLIGHT = 16 * messages.MAX_CHUNK
# Plain numbers: arithmetic on the enums costs more than the system calls.
_READABLE, _WRITABLE, _NOBLOCK = int(zmq.POLLIN), int(zmq.POLLOUT), int(zmq.NOBLOCK)


@dataclass
class _Outgoing:
    life: str
    size: int
    read: Callable[[int, int], bytes]
    sent: int = 0
    received: int = 0


class Publisher:
    """`obey` is given each command, on the link's thread. Without it, commands are ignored."""

    def __init__(
        self,
        address: Path,
        start: Start,
        index: int,
        writer: SegmentWriter,
        obey: Callable[[Command], None] | None = None,
    ) -> None:
        self._obey = obey
        self._address = address
        self._start = start
        self._writer = writer
        self._segments = _earlier_segments(writer.path.parent, index)
        self._current = self._segments[index] = _Outgoing(start.life, 0, writer.read)
        self._round = 0  # none until a receiver answers
        self._hello_due = 0.0
        self._send_due = 0.0
        self._awaited = self._asked_about = 0  # sizes that a flush waits for, and has asked about
        self._closing = False
        self._progress = threading.Condition()
        # A context of our own: a shared one would be broken in a forked child, or ended by others.
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.DEALER)
        self._socket.linger = 0
        self._socket.immediate = True  # queue nothing while nobody listens
        self._socket.maxmsgsize = 1 << 20
        self._socket.connect(f"ipc://{address}")
        self._waker = Waker()
        writer.on_pending = self._waker.wake
        self._thread = threading.Thread(target=self._run, name="rollscope link", daemon=True)
        self._thread.start()

    def flush(self, deadline: float) -> None:
        """Wait until the receiver has all so far, or the monotonic `deadline`, if there is one."""
        size = self._awaited = self._writer.pack()
        self._waker.wake()

        def delivered() -> bool:
            return self._current.received >= size or not self._thread.is_alive()

        with self._progress:
            while not delivered() and time.monotonic() < deadline and is_listening(self._address):
                self._progress.wait_for(delivered, min(deadline - time.monotonic(), 0.25))

    def close(self, deadline: float) -> None:
        self.flush(deadline)
        self._closing = True
        self._waker.wake()
        self._thread.join(max(deadline - time.monotonic(), 0.2))

    def _run(self) -> None:
        try:
            is_readable = False
            while not self._closing:
                if is_readable:
                    self._receive()
                self._speak()
                is_readable = self._wait()
        except Exception as error:
            warn(f"the live link has ended ({error!r}); the run is still being recorded")
        finally:
            self._writer.on_pending = lambda: None
            self._waker.close()
            self._context.destroy(linger=0)

    def _speak(self) -> None:
        if (early := self._send_due - time.monotonic()) > 0:
            time.sleep(early)
        awaited, self._current.size = self._awaited, self._writer.pack()
        has_sent = self._send_chunks()
        now = time.monotonic()
        if has_sent and self._current.sent >= self._current.size:
            self._send_due = now + _GATHER_SECONDS
        # Small chunks go unanswered, which saves the trainer a wake-up. A hello gets an answer.
        asks = awaited > self._current.received and (has_sent or awaited > self._asked_about)
        # One that is nearly due goes along with a chunk, which saves a wake-up.
        if asks or now >= self._hello_due - has_sent * _HELLO_SECONDS / 3:
            self._asked_about = awaited
            self._say_hello()

    def _wait(self) -> bool:
        """Whether a message has come."""
        until_hello = self._hello_due - time.monotonic()
        # A hello that is overdue could not be sent: wait for a connection.
        events = _READABLE if until_hello > 0 else _READABLE | _WRITABLE
        timeout = int(until_hello * 1000) + 1 if until_hello > 0 else 1000
        waker = self._waker.fileno()
        ready: dict[object, int] = dict(
            zmq.zmq_poll([(self._socket, events), (waker, _READABLE)], timeout)
        )
        if waker in ready:
            self._waker.clear()
        return bool(ready.get(self._socket, 0) & _READABLE)

    def _receive(self) -> None:
        while True:
            try:
                message = messages.decode_from_receiver(self._socket.recv(_NOBLOCK))
            except zmq.Again:
                return
            except messages.UNREADABLE:
                continue
            if isinstance(message, Command):
                if self._obey is not None:
                    self._obey(message)
                continue
            if not isinstance(message, Have):
                if self._round:
                    self._join_round(0)
                    self._hello_due = 0.0
                continue
            if message.round != self._round:
                self._join_round(message.round)
            with self._progress:
                for index, segment in self._segments.items():
                    segment.received = message.sizes.get(index, 0)
                    segment.sent = max(segment.sent, segment.received)
                self._progress.notify_all()

    def _join_round(self, number: int) -> None:
        self._round = number
        # With no receiver, a publish need not wake this thread.
        self._writer.on_pending = self._waker.wake if number else lambda: None
        for segment in self._segments.values():
            segment.sent = 0

    def _send(self, message: Hello | Chunk) -> bool:
        try:
            self._socket.send(messages.encode(message), _NOBLOCK)
        except zmq.Again:
            self._join_round(0)
            self._hello_due = 0.0
            return False
        return True

    def _say_hello(self) -> None:
        start, writer = self._start, self._writer
        offers = {index: Offer(s.life, s.size, s.sent) for index, s in self._segments.items()}
        hello = Hello(
            messages.PROTOCOL,
            self._round,
            start.uid,
            start.name,
            os.fsencode(writer.path.parent),
            offers,
            writer.failure,
            writer.dropped,
        )
        if self._send(hello):
            self._hello_due = time.monotonic() + _HELLO_SECONDS

    def _send_chunks(self) -> bool:
        has_sent = False
        room = _IN_FLIGHT - sum(s.sent - s.received for s in self._segments.values())
        for index, segment in self._segments.items():
            while self._round and room > 0 and segment.sent < segment.size:
                try:
                    data = segment.read(segment.sent, messages.MAX_CHUNK)
                except OSError:
                    data = b""
                if not data:  # the file has gone; the later segments may still be sent
                    break
                if self._send(Chunk(self._round, index, segment.sent, data)):
                    segment.sent += len(data)
                    room -= len(data)
                    has_sent = True
        return has_sent


def _earlier_segments(run_folder: Path, current: int) -> dict[int, _Outgoing]:
    found = {}
    try:
        for index, path in folder.segments(run_folder).items():
            if index < current:
                start = folder.read_start(path)
                life = start.life if start else ""
                found[index] = _Outgoing(life, path.stat().st_size, partial(read_range, path))
    except OSError:
        pass  # the writer has already said that the folder cannot be used
    return found
