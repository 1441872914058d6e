"""Frames as the payload of an attachment, and back.

An image is a PNG file. A clip is a msgpack array of its frame rate and a list of PNG or JPEG
files, so that any frame can be decoded by itself.
"""

import io
from typing import Annotated, Any

import msgspec
import numpy as np

from rollscope.media.pixels import MOST_FRAMES, MOST_SIDE, Pixels

KINDS = ("image", "video")
MOST_BYTES = 30 << 20  # below the journal's limit for a record
LEAST_FPS, MOST_FPS = 0.1, 1_000.0

_EXACT_PIXELS = 128 * 128  # frames this small are grids and observations, which JPEG would smear


class Clip(msgspec.Struct, array_like=True):
    fps: Annotated[float, msgspec.Meta(ge=LEAST_FPS, le=MOST_FPS)]
    frames: Annotated[list[bytes], msgspec.Meta(min_length=1, max_length=MOST_FRAMES)]


def load_pillow() -> None:
    """On the trainer's thread: a fork while another thread imports would leave the child stuck."""
    from PIL import Image

    Image.preinit()


def encode(kind: str, frames: Pixels, fps: float) -> bytes:
    """`frames` has four axes. Raises ValueError if the result is too large."""
    from PIL import Image

    _, height, width, channels = frames.shape
    options: dict[str, Any] = {"format": "JPEG", "quality": 85, "subsampling": 0}
    if kind == "image" or channels == 4 or height * width <= _EXACT_PIXELS:
        options = {"format": "PNG", "compress_level": 3}
    files, size = [], 0
    for frame in frames:
        file = io.BytesIO()
        Image.fromarray(frame[..., 0] if channels == 1 else frame).save(file, **options)
        files.append(file.getvalue())
        if (size := size + len(files[-1])) > MOST_BYTES:
            raise ValueError(
                f"it takes over {MOST_BYTES >> 20} MB when encoded; log fewer or smaller frames"
            )
    return files[0] if kind == "image" else msgspec.msgpack.encode(Clip(fps, files))


def unpack(kind: str, payload: bytes) -> Clip:
    """An image is a clip of one frame. Raises ValueError."""
    if kind == "image":
        return Clip(1.0, [payload])
    try:
        return msgspec.msgpack.decode(payload, type=Clip)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise ValueError(f"it is not a clip: {error}") from error


def decode(file: bytes) -> Pixels:
    """Height × width × 1, 3 or 4 channels. The size is checked first. Raises ValueError."""
    from PIL import JpegImagePlugin, PngImagePlugin

    # Not `Image.open`, which would try every other decoder that Pillow has.
    is_png = file.startswith(b"\x89PNG")
    reader = PngImagePlugin.PngImageFile if is_png else JpegImagePlugin.JpegImageFile
    try:
        with reader(io.BytesIO(file)) as image:
            if max(image.size) > MOST_SIDE:
                size = f"{image.width}×{image.height}"
                raise ValueError(f"it is {size}, and the limit is {MOST_SIDE:,} pixels a side")
            plain = image if image.mode in ("L", "RGB", "RGBA") else image.convert("RGBA")
            return np.asarray(plain).reshape(image.height, image.width, -1)
    except ValueError:
        raise
    except Exception as error:  # Pillow has many kinds of error for a damaged file
        raise ValueError(f"it is damaged: {error}") from error
