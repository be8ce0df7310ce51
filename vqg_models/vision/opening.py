"""Opens picture files with Pillow's readers, without changing Pillow for the host program.

`Image.open` would apply the host's limit on pixels, which is below a 200-megapixel phone photograph, and would need
HEIF registered for everyone. So the readers are called directly, and `pictures` applies a limit of its own.
"""

import contextlib
import io
import struct
import zlib
from typing import IO

from PIL import Image, ImageFile
from PIL.AvifImagePlugin import AvifImageFile
from PIL.BmpImagePlugin import BmpImageFile
from PIL.GifImagePlugin import GifImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.PpmImagePlugin import PpmImageFile
from PIL.TiffImagePlugin import TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile
from pillow_heif import HeifImageFile

MAX_PROFILE_BYTES = 32 << 20

_READERS = (JpegImageFile, PngImageFile, WebPImageFile, TiffImageFile, BmpImageFile, GifImageFile, PpmImageFile)
_JPEG, _PNG = b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n"
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_APP1, _APP2, _ADOBE, _COMMENT, _START_OF_SCAN = 0xE1, 0xE2, 0xEE, 0xFE, 0xDA


def _reader(start: bytes) -> type[ImageFile.ImageFile] | None:
    if start[4:8] == b"ftyp":
        return AvifImageFile if b"avif" in start or b"avis" in start else HeifImageFile
    for reader in _READERS:
        _, accepts = Image.OPEN[str(reader.format)]
        if accepts and accepts(start):
            return reader
    return None


def open_picture(file: IO[bytes]) -> Image.Image | None:
    """The picture with its pixels not yet read, or None if its format is unknown."""
    file.seek(0)
    reader = _reader(file.read(64))
    file.seek(0)
    return reader(file) if reader else None


def open_without_metadata(file: IO[bytes]) -> Image.Image | None:
    """For a JPEG or PNG whose metadata stops Pillow. Its rotation and colour profile are kept if they can be read."""
    file.seek(0)
    start = file.read(len(_PNG))
    file.seek(0)
    if start.startswith(_JPEG):
        return _bare_jpeg(file)
    if start == _PNG:
        return _bare_png(file)
    return None


def _bare_jpeg(file: IO[bytes]) -> Image.Image:
    kept, exif, profile = [file.read(2)], b"", b""
    while True:
        head = file.read(4)
        _, marker, length = struct.unpack(">BBH", head)
        if marker == _START_OF_SCAN:
            break
        body = file.read(max(length - 2, 0))
        is_metadata = (marker >> 4 == 0xE and marker != _ADOBE) or marker == _COMMENT
        if marker == _APP1 and body.startswith(b"Exif\0"):
            exif = exif or body
        elif marker == _APP2 and body.startswith(b"ICC_PROFILE\0"):
            profile += body[14:]
        elif not is_metadata:
            kept += [head, body]
    image = JpegImageFile(io.BytesIO(b"".join([*kept, head, file.read()])))
    image.info |= {"exif": exif, "icc_profile": profile}
    return image


def _bare_png(file: IO[bytes]) -> Image.Image:
    bare, found = io.BytesIO(), {}
    bare.write(file.read(len(_PNG)))
    while head := file.read(8):  # A chunk's length and kind.
        kind, data, checksum = head[4:], file.read(int.from_bytes(head[:4])), file.read(4)
        if kind in _PIXEL_CHUNKS:
            bare.write(head + data + checksum)
        if kind == b"IEND":
            break
        if kind == b"eXIf":
            found["exif"] = data
        if kind == b"iCCP":
            packed = data.partition(b"\0")[2][1:]  # After its name and its method.
            with contextlib.suppress(zlib.error):
                found["icc_profile"] = zlib.decompressobj().decompress(packed, MAX_PROFILE_BYTES)
    bare.seek(0)
    image = PngImageFile(bare)
    image.info.update(found.items())
    return image
