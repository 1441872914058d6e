"""Where a receiver listens, and making sure that only this user can get there."""

import os
import socket
import stat
from pathlib import Path

_LONGEST_PATH = 103  # of a Unix socket: 107 bytes on Linux, 103 on macOS


class LinkError(Exception):
    """An address cannot be used. The message says why."""


def private_folder() -> Path:
    """A folder for sockets that only this user can enter. Raises LinkError.

    It does not follow TMPDIR or XDG_RUNTIME_DIR: those differ between a desktop, an ssh session
    and a batch job, and the trainer and the app would not meet.
    """
    if not hasattr(os, "getuid"):
        raise LinkError("the live link needs Unix sockets, which this system lacks")
    folder = Path(f"/tmp/rollscope-{os.getuid()}")
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        found = folder.lstat()
    except OSError as error:
        raise LinkError(f"cannot create {folder}: {error.strerror}") from error
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or found.st_mode & 0o077:
        raise LinkError(
            f"{folder} is not a folder for this user alone; remove it, or set ROLLSCOPE_URL"
        )
    return folder


def socket_path(url: str | None) -> Path:
    """The socket that `url`, else ROLLSCOPE_URL, else the default names. Raises LinkError."""
    url = url or os.environ.get("ROLLSCOPE_URL")
    if not url:
        return private_folder() / "link"
    path = url.removeprefix("ipc://")
    # ZeroMQ gives "*" and "@name" meanings of their own; the latter has no permissions.
    if path == url or not path or path[0] in "@*" or "\0" in path:
        raise LinkError(f'cannot use the address "{url}": it must be ipc:// and a path')
    absolute = Path(path).expanduser().absolute()
    if len(os.fsencode(absolute)) > _LONGEST_PATH:
        raise LinkError(
            f'cannot use the address "{url}": a socket\'s path has {_LONGEST_PATH} bytes at most'
        )
    return absolute


def is_listening(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            probe.connect(str(path))
        except BlockingIOError:  # there, with a full backlog
            return True
        except OSError:
            return False
        return True
