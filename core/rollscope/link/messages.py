"""What a run and a receiver say to each other. docs/architecture.md tells the exchange."""

from typing import Annotated, Any

import msgspec

PROTOCOL = 1
MAX_CHUNK = 256 << 10

_Index = Annotated[int, msgspec.Meta(ge=0, lt=10**9)]
_Size = Annotated[int, msgspec.Meta(ge=0)]


class _Message(msgspec.Struct, array_like=True):
    pass


class Offer(_Message):
    life: str
    size: _Size
    sent: _Size  # in the present round


class Hello(_Message, tag="hello"):
    """From the run, on connecting and then every second: its heartbeat."""

    protocol: int
    round: int
    uid: str
    name: str
    folder: bytes  # a path need not be text
    segments: dict[_Index, Offer]
    failure: str  # why recording fails, while it does
    dropped: _Size


class Chunk(_Message, tag="chunk"):
    round: int
    segment: _Index
    offset: _Size
    data: bytes


class Have(_Message, tag="have"):
    """From the receiver: how much it holds. In a new round, the run starts again from there."""

    round: int
    sizes: dict[int, int]


class Who(_Message, tag="who"):
    """From a receiver that does not know the sender."""


class Command(_Message, tag="command"):
    """From the app. It is repeated until the run's journal answers it, and acted on once."""

    id: str
    life: str  # of the segment being written: a resumed run is not the one that was meant
    verb: str  # edit, action, pause, resume or stop; or hold, which keeps a pause and is unanswered
    name: str = ""  # of the action
    version: int = 0  # of the config that an edit was made against
    changes: list[tuple[list[str | int], Any]] = []  # paths, with their new values


encode = msgspec.msgpack.Encoder().encode
decode_from_run = msgspec.msgpack.Decoder(Hello | Chunk).decode
decode_from_receiver = msgspec.msgpack.Decoder(Have | Who | Command).decode
UNREADABLE = (msgspec.MsgspecError, ValueError, RecursionError)
