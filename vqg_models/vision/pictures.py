"""Picture files, read as a viewer shows them."""

import io
import struct
import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError
from pillow_heif import register_heif_opener

from vqg_models.errors import VqgError

MAX_PIXELS = 210_000_000
MAX_BYTES = 256 << 20
FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "PPM")

register_heif_opener()
# Pillow's own limit is below a 200-megapixel phone photograph.
Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, MAX_PIXELS)
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class PictureError(VqgError):
    """One picture cannot be read."""


def read_file(path: Path) -> bytes:
    try:
        status = path.stat()
        if not path.is_file():
            raise PictureError("not a regular file")
        if status.st_size > MAX_BYTES:
            raise PictureError(f"{status.st_size >> 20} MB is past the limit of {MAX_BYTES >> 20} MB")
        return path.read_bytes()
    except OSError as error:
        raise PictureError(error.strerror or str(error)) from None


def decode(source: bytes | Image.Image, at_least: int | None = None) -> Image.Image:
    """Upright 8-bit RGB. With `at_least`, a JPEG may come back smaller, down to that many pixels a side."""
    try:
        image = Image.open(io.BytesIO(source), formats=FORMATS) if isinstance(source, bytes) else source
        if not 0 < image.width * image.height <= MAX_PIXELS:
            raise PictureError(f"{image.width} x {image.height} pixels: the limit is {MAX_PIXELS:,}")
        if at_least:
            image.draft(None, (at_least, at_least))
        return _as_rgb(ImageOps.exif_transpose(image))
    except UnidentifiedImageError:
        raise PictureError("not a picture in a known format" if source else "the file is empty") from None
    except Image.DecompressionBombError:
        raise PictureError(f"too many pixels: the limit is {MAX_PIXELS:,}") from None
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        raise PictureError(f"damaged picture: {error}") from None


def _as_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I") or image.mode == "F":  # Pillow would clip these at 255, to plain white.
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        top = values.max()
        white = 65535 if image.mode.startswith("I;16") or top > 255 else 1 if image.mode == "F" and top <= 1 else 255
        image = Image.fromarray((values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def square_pixels(image: Image.Image, size: int) -> np.ndarray:
    """The whole picture squashed to [size, size, 3] bytes: a crop would hide things worth asking about."""
    return np.asarray(image.resize((size, size), Image.Resampling.BILINEAR, reducing_gap=3))
