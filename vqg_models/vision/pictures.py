"""Picture files, read as a viewer shows them, in bounded memory."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
from PIL import ExifTags, Image

from vqg_models.errors import VqgError
from vqg_models.vision.budget import PixelBudget
from vqg_models.vision.colour import as_srgb
from vqg_models.vision.opening import open_picture, open_without_metadata

MAX_PIXELS = 210_000_000
MAX_BYTES = 256 << 20
PIXELS_AT_ONCE = 150_000_000  # Over all threads. A larger picture is read alone.

Source = Path | bytes | Image.Image
T = TypeVar("T")

_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class PictureError(VqgError):
    """One picture cannot be read."""


BUDGET = PixelBudget(PIXELS_AT_ONCE)


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise PictureError("not a regular file")
        if size > MAX_BYTES:
            raise PictureError(f"{size >> 20} MB is past the limit of {MAX_BYTES >> 20} MB")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise PictureError(error.strerror or str(error)) from None


def read_file(path: Path) -> bytes:
    with _opened(path) as file:
        return file.read()


def read_open_file(file: IO[Any]) -> bytes:
    """The whole of a file that a caller has open, who may have read some of it."""
    if isinstance(file, io.TextIOBase):
        raise VqgError("A picture's file must be opened in binary mode: open(path, 'rb').")
    if getattr(file, "closed", False):
        raise VqgError("A picture's file is closed. Keep it open until the questions come, or give its path.")
    if hasattr(file, "seekable") and file.seekable():
        file.seek(0)
    return bytes(file.read())


def decode(source: Source, at_least: int | None = None) -> Image.Image:
    """Upright 8-bit sRGB. With `at_least`, a JPEG may come back smaller, down to that many pixels a side."""
    return decode_and_shrink(source, lambda image: image.copy() if image is source else image, at_least)


def decode_and_shrink(source: Source, shrink: Callable[[Image.Image], T], at_least: int | None = None) -> T:
    """`shrink(decode(source))`, with the full picture alive only while it fits in the budget that threads share.

    Give a path where there is one, so that the file's bytes do not wait in memory either.
    """
    try:
        if isinstance(source, Image.Image):
            return _shrunk(source, shrink, None)
        with _opened(source) if isinstance(source, Path) else io.BytesIO(source) as file:
            return _from_file(file, shrink, at_least)
    except PictureError:
        raise
    except Exception as error:  # A caller's own PIL image may be damaged too.
        raise _explained(error) from None


def _from_file(file: IO[bytes], shrink: Callable[[Image.Image], T], at_least: int | None) -> T:
    if not file.read(1):
        raise PictureError("the file is empty")
    failure = None
    for opener in (open_picture, open_without_metadata):
        try:
            if image := opener(file):
                return _shrunk(image, shrink, at_least, release=True)
        except PictureError:
            raise
        except Exception as error:  # Pillow's readers raise every kind on files that break their format.
            failure = failure or _explained(error)
    raise failure or PictureError("not a picture in a known format")


def _explained(error: Exception) -> PictureError:
    if isinstance(error, Image.DecompressionBombError):
        return PictureError(f"too many pixels for its format: {error}")
    if isinstance(error, MemoryError):
        return PictureError("too large for the memory that is free")
    cause = str(error)[:200] or type(error).__name__
    return PictureError(f"damaged picture, which saving it again from a viewer may mend: {cause}")


def _shrunk(
    image: Image.Image, shrink: Callable[[Image.Image], T], at_least: int | None, *, release: bool = False
) -> T:
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise PictureError(f"{image.width} x {image.height} pixels: the limit is {MAX_PIXELS:,}")
    if at_least:
        image.draft(None, (at_least, at_least))
    with BUDGET.holding(image.width * image.height):
        shown = _as_shown(image)
        result = shrink(shown)
        del shown
        if release and result is not image:
            image.close()
        return result


def _as_shown(image: Image.Image) -> Image.Image:
    """The result has no metadata left to apply, so decoding it again changes nothing."""
    has_deep_colour = image.mode in ("RGB", "RGBA") and any(
        ";16" in str(one.args) for one in getattr(image, "tile", ())
    )
    image.load()
    turn = _turn(image)
    shown = as_srgb(image)
    if has_deep_colour and image.format in ("PNG", "TIFF"):
        _refuse_lost_bits(shown)
    if turn is not None:
        shown = shown.transpose(turn)
    if shown is not image:
        shown.info = {}
    return shown


def _refuse_lost_bits(image: Image.Image) -> None:
    """Pillow keeps only the top 8 of a colour picture's 16 bits, so 12-bit values cannot be scaled afterwards."""
    brightest = int(np.max(image.getextrema()))
    if 0 < brightest < 16:
        raise PictureError("too dark: its 16-bit colours use only 12 bits or fewer. Save it with 8 bits")


def _turn(image: Image.Image) -> Image.Transpose | None:
    if not isinstance(image.info.get("xmp", b""), bytes):
        del image.info["xmp"]
    try:
        return _UPRIGHT.get(int(image.getexif().get(ExifTags.Base.Orientation, 1)))
    except Exception:  # However EXIF is damaged, the pixels are still good.
        return None


def square_pixels(image: Image.Image, size: int) -> np.ndarray:
    """The whole picture squashed to [size, size, 3] bytes: a crop would hide things worth asking about."""
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR, reducing_gap=3))


def decode_square(source: Source, size: int) -> np.ndarray:
    """What a backbone sees of a picture. Safe to call from any number of threads."""
    return decode_and_shrink(source, lambda image: square_pixels(image, size))
