"""The run's end of the link: it sends whatever of the journal the receiver lacks."""

import contextlib
import threading
import time
from collections.abc import Callable

from rollscope.journal.records import Start
from rollscope.journal.writer import SegmentWriter
from rollscope.link import messages
from rollscope.link.address import Address, Tcp
from rollscope.link.dialer import Dialer, turned_away
from rollscope.link.messages import Command
from rollscope.link.outgoing import (
    HELLO_SECONDS,
    WINDOW,
    Outgoing,
    Segment,
    introduction,
    stored_segments,
)
from rollscope.link.waker import Waker
from rollscope.notices import Notices
from rollscope.text import one_line

_GATHER_SECONDS = 0.02  # between sends, so that a burst of publishes travels as one record
_HURRIED_SECONDS = 2.0
_EVERY_FLUSH = 2**63


class Publisher:
    """`obey` is given each command, on the link's thread. Without it, commands are ignored."""

    def __init__(
        self,
        address: Address,
        start: Start,
        index: int,
        writer: SegmentWriter,
        obey: Callable[[Command], None] | None = None,
    ) -> None:
        self._obey = obey
        self._address = address
        self._writer = writer
        self._notices = Notices()
        segments = {}
        with contextlib.suppress(OSError):  # the writer has said that the folder cannot be used
            segments = {i: s for i, s in stored_segments(writer.path.parent).items() if i < index}
        self._current = segments[index] = Segment(start.life, 0, writer.read)
        about = introduction(start, writer.path.parent)
        self._outgoing = Outgoing(about, segments, lambda message: self._dialer.send(message))
        self._send_due = 0.0
        self._awaited = self._asked_about = 0  # sizes that a flush waits for, and has asked about
        self._flushes = self._flushes_tried = self._flushes_in_vain = 0
        self._closing = self._has_been_answered = False
        self._progress = threading.Condition()
        self._waker = Waker()
        self._thread = threading.Thread(target=self._run, name="rollscope link", daemon=True)
        self._thread.start()

    def flush(self, deadline: float) -> None:
        """Wait until the receiver has all so far, is found absent, or the monotonic `deadline`.

        A remote receiver that has answered before may be behind a link that is down for a while.
        So it is waited for, if the deadline is later than an exit's.
        """
        size = self._awaited = self._writer.pack()
        is_patient = (
            isinstance(self._address, Tcp)
            and self._has_been_answered
            and deadline > time.monotonic() + _HURRIED_SECONDS
        )
        with self._progress:
            number = self._flushes = self._flushes + 1
            enough = _EVERY_FLUSH if is_patient else number
            self._waker.wake()
            self._progress.wait_for(
                lambda: self._current.received >= size or self._flushes_in_vain >= enough,
                deadline - time.monotonic(),
            )

    def close(self, deadline: float) -> None:
        self.flush(deadline)
        self._closing = True
        self._waker.wake()
        self._thread.join(0.2)  # it may be stuck in looking up a host's name

    def _run(self) -> None:
        try:
            self._dialer = Dialer([self._address])
            with contextlib.closing(self._dialer):
                while not self._closing:
                    self._speak()
                    if self._wait():
                        self._receive()
                    self._judge_receiver()
        except Exception as error:
            self._notices.warn(
                "ended", f"the live link has ended ({error!r}); the run is still being recorded"
            )
        finally:
            self._writer.on_pending = _nothing
            self._waker.close()
            self._release_flushes(_EVERY_FLUSH)

    def _speak(self) -> None:
        outgoing = self._outgoing
        # With no receiver, a publish need not wake this thread.
        self._writer.on_pending = self._waker.wake if outgoing.round else _nothing
        if (early := self._send_due - time.monotonic()) > 0:
            time.sleep(early)
        awaited, self._current.size = self._awaited, self._writer.pack()
        has_sent = outgoing.send_chunks(WINDOW - outgoing.in_flight) > 0
        now = time.monotonic()
        if has_sent and self._current.sent >= self._current.size:
            self._send_due = now + _GATHER_SECONDS
        # Small chunks go unanswered, which saves the trainer a wake-up. A hello gets an answer.
        asks = awaited > self._current.received and (has_sent or awaited > self._asked_about)
        # One that is nearly due goes along with a chunk, which saves a wake-up.
        if asks or now >= outgoing.hello_due - has_sent * HELLO_SECONDS / 3:
            self._asked_about = awaited
            outgoing.about.failure = self._writer.failure[:1_000]
            outgoing.about.dropped = self._writer.dropped
            outgoing.say_hello()

    def _wait(self) -> bool:
        """Whether a message has come."""
        until_hello = self._outgoing.hello_due - time.monotonic()
        if until_hello > 0:
            return self._dialer.wait(until_hello, self._waker)
        # A hello that is overdue could not be sent: wait for a connection.
        return self._dialer.wait(HELLO_SECONDS, self._waker, to_send=True)

    def _receive(self) -> None:
        while frames := self._dialer.receive():
            message = messages.from_receiver(frames[-1])
            if isinstance(message, Command):
                if self._obey is not None:
                    self._obey(message)
            elif message is not None:
                with self._progress:
                    self._outgoing.hear(message)
                    self._has_been_answered = True
                    self._progress.notify_all()
                if isinstance(message, messages.Refused):
                    self._tell("refused", f"{self._address} cannot take it: {message.reason}")
                    self._release_flushes(self._flushes_tried)

    def _judge_receiver(self) -> None:
        """A flush gives up only on an attempt that was made after it began."""
        if (flushes := self._flushes) > self._flushes_tried:
            self._flushes_tried = flushes
            self._dialer.hurry()
        elif self._dialer.is_in_vain and flushes > self._flushes_in_vain:
            self._release_flushes(flushes)
        # One handshake may fail because the receiver was just closing.
        if self._dialer.turned_away >= 3 and isinstance(self._address, Tcp):
            self._tell("turned away", turned_away(self._address))

    def _release_flushes(self, number: int) -> None:
        with self._progress:
            self._flushes_in_vain = number
            self._progress.notify_all()

    def _tell(self, cause: str, problem: str) -> None:
        self._notices.warn(
            cause, one_line(f"the run is recorded, but not shown live for now. {problem}")
        )


def _nothing() -> None:
    pass
