"""The listening end of the link. It moves bytes; what they mean is the replica's business."""

import os
import secrets
import stat
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import zmq

from rollscope.errors import reason
from rollscope.link import messages
from rollscope.link.address import LinkError, is_listening, socket_path
from rollscope.link.messages import Chunk, Command, Have, Hello, Who
from rollscope.link.waker import Waker

_FORGET_SECONDS = 60.0
_SILENT_SECONDS = 10.0
_MOST_IN_A_TURN = 256


class Replica(Protocol):
    """Where one run's bytes go. Its methods run on the receiver's thread."""

    def size(self, segment: int) -> int: ...

    def write(self, segment: int, offset: int, data: bytes) -> None:
        """`offset` is at most `size(segment)`: what is already there is to be ignored."""

    def heard(self, hello: Hello) -> None: ...


@dataclass
class _Peer:
    replica: Replica
    hello: Hello
    round: int = 0
    heard_at: float = 0.0
    unanswered: int = 0  # bytes

    @property
    def life(self) -> str | None:
        offers = self.hello.segments
        return offers[max(offers)].life if offers else None

    def new_round(self) -> None:
        self.round = secrets.randbits(62) + 1


class Receiver:
    """Listens on a thread of its own until closed. Raises LinkError if it cannot."""

    def __init__(
        self, url: str | None, attach: Callable[[Hello], Replica], report: Callable[[str], None]
    ) -> None:
        self._path = socket_path(url)
        self.url = f"ipc://{self._path}"
        self.bad_messages = 0
        self._attach = attach
        self._report = report
        self._reported: set[str] = set()
        self._peers: dict[bytes, _Peer] = {}
        self._commands: deque[Command] = deque(maxlen=4096)
        self._closing = False
        self._claim = _claim(self._path)
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.ROUTER)
        self._socket.maxmsgsize = 4 * messages.MAX_CHUNK
        try:
            self._socket.bind(self.url)
            self._path.chmod(0o600)
        except (zmq.ZMQError, OSError) as error:
            self._context.destroy(linger=0)
            os.close(self._claim)
            raise LinkError(f"cannot listen at {self.url}: {reason(error)}") from error
        self._waker = Waker()
        self._thread = threading.Thread(target=self._run, name="rollscope receiver", daemon=True)
        self._thread.start()

    def send(self, command: Command) -> None:
        """Pass a command to the run that it is for, if that is connected. Any thread may."""
        self._commands.append(command)
        self._waker.wake()

    def reaches(self, life: str) -> bool:
        """Whether that run has spoken here lately. Any thread may ask."""
        oldest = time.monotonic() - _SILENT_SECONDS
        return any(p.life == life and p.heard_at > oldest for p in list(self._peers.values()))

    def close(self) -> None:
        if not self._closing:
            self._closing = True
            self._waker.wake()
            self._thread.join()
            self._waker.close()
            self._context.destroy(linger=100)
            self._path.unlink(missing_ok=True)
            os.close(self._claim)

    def _run(self) -> None:
        poller = zmq.Poller()
        poller.register(self._socket, zmq.POLLIN)
        poller.register(self._waker, zmq.POLLIN)
        while not self._closing:
            if self._waker.fileno() in dict(poller.poll()):
                self._waker.clear()
            self._pass_commands()
            senders = set()
            for _ in range(_MOST_IN_A_TURN):
                try:
                    sender, *frames = self._socket.recv_multipart(zmq.NOBLOCK)
                except zmq.Again:
                    break
                if self._take(sender, frames):
                    senders.add(sender)
            for sender in senders:
                self._answer(sender)
            oldest = time.monotonic() - _FORGET_SECONDS
            self._peers = {s: peer for s, peer in self._peers.items() if peer.heard_at > oldest}

    def _pass_commands(self) -> None:
        while self._commands:
            command = self._commands.popleft()
            for sender, peer in self._peers.items():
                if peer.life == command.life:
                    self._socket.send_multipart([sender, messages.encode(command)])

    def _take(self, sender: bytes, frames: list[bytes]) -> bool:
        """Whether the sender is to be answered."""
        try:
            (frame,) = frames
            message = messages.decode_from_run(frame)
        except messages.UNREADABLE:
            self.bad_messages += 1
            return False
        peer = self._peers.get(sender)
        try:
            if isinstance(message, Hello):
                peer = self._greet(sender, message)
            elif peer is not None:
                self._store(peer, message)
        except Exception as error:  # one run's trouble must not end the others' link
            # Unanswered, the run tries again with its next hello, so nothing is lost.
            self._peers.pop(sender, None)
            name = message.name if isinstance(message, Hello) else peer and peer.hello.name
            self._report_once(f'cannot receive the run "{name}": {reason(error)}')
            return False
        if peer is None:
            return True
        peer.heard_at = time.monotonic()
        peer.unanswered += len(frame)
        is_routine = isinstance(message, Chunk) and message.round == peer.round
        return not is_routine or peer.unanswered >= messages.MAX_CHUNK

    def _greet(self, sender: bytes, hello: Hello) -> _Peer:
        if hello.protocol > messages.PROTOCOL:
            raise LinkError("its rollscope is newer than this one; upgrade rollscope here")
        peer = self._peers.get(sender)
        if peer is None:
            peer = self._peers[sender] = _Peer(self._attach(hello), hello)
            peer.new_round()
        elif hello.round == peer.round and any(
            offer.sent > peer.replica.size(index) for index, offer in hello.segments.items()
        ):
            peer.new_round()  # the last chunks went missing
        peer.replica.heard(hello)
        return peer

    def _store(self, peer: _Peer, chunk: Chunk) -> None:
        if chunk.segment not in peer.hello.segments:
            self.bad_messages += 1
        elif chunk.offset <= peer.replica.size(chunk.segment):
            peer.replica.write(chunk.segment, chunk.offset, chunk.data)
        elif chunk.round == peer.round:
            peer.new_round()

    def _answer(self, sender: bytes) -> None:
        answer: Have | Who = Who()
        if peer := self._peers.get(sender):
            sizes = {index: peer.replica.size(index) for index in peer.hello.segments}
            answer, peer.unanswered = Have(peer.round, sizes), 0
        # A ROUTER never blocks: it drops what a peer cannot take, and the next hello asks again.
        self._socket.send_multipart([sender, messages.encode(answer)])

    def _report_once(self, problem: str) -> None:
        if problem not in self._reported and len(self._reported) < 100:
            self._reported.add(problem)
            self._report(problem)


def _claim(path: Path) -> int:
    """Lock the address, and return the lock's descriptor.

    ZeroMQ's bind removes whatever is at the path, be it another receiver's socket or a document.
    """
    import fcntl

    url = f"ipc://{path}"
    try:
        if path.exists() and not stat.S_ISSOCK(path.stat().st_mode):
            raise LinkError(f"cannot listen at {url}: that is a file, and not a socket")
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = os.open(f"{path}.lock", os.O_CREAT | os.O_RDWR, 0o600)
    except OSError as error:
        raise LinkError(f"cannot listen at {url}: {reason(error)}") from error
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        taken = False
    except OSError as error:
        taken = isinstance(error, BlockingIOError)  # else this file system has no locks
    if taken or is_listening(path):
        os.close(lock)
        raise LinkError(
            f"another receiver is already listening at {url}; close it, or choose another "
            "address with --listen"
        )
    return lock
