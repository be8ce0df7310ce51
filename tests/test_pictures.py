import io
import struct
import subprocess
import sys
import threading
import time
import zlib

import numpy as np
import pillow_heif
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageCms, PngImagePlugin

from vqg.tasks.fetch.scenes import Scene
from vqg_models.errors import VqgError
from vqg_models.streams import threaded
from vqg_models.vision import pictures
from vqg_models.vision.folders import pictures_in
from vqg_models.vision.pictures import PictureError, decode, decode_and_shrink, decode_square, read_file, square_pixels

pillow_heif.register_heif_opener()  # To write them.

PICTURE = Scene.numbered(1).draw().crop((0, 0, 192, 128))


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def gap(content, expected):
    return np.abs(np.asarray(decode(content), int) - np.asarray(expected.convert("RGB"), int)).mean()


@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF", "WEBP", "GIF"])
def test_lossless_formats_give_the_same_pixels(kind):
    assert gap(saved(PICTURE, kind, lossless=True), PICTURE) == 0


@pytest.mark.parametrize(
    ("kind", "mode"), [("JPEG", "RGB"), ("JPEG", "CMYK"), ("JPEG", "L"), ("HEIF", "RGB"), ("AVIF", "RGB")]
)
def test_lossy_formats_give_nearly_the_same(kind, mode):
    assert gap(saved(PICTURE.convert(mode), kind, quality=95), PICTURE.convert(mode)) < 4


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP", "JPEG", "HEIF"])
def test_exif_rotation_is_applied_once(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert (
        gap(
            saved(
                PICTURE.rotate(90, expand=True),
                kind,
                exif=exif.tobytes(),
                **({} if kind == "TIFF" else {"quality": 95}),
            ),
            PICTURE,
        )
        < 4
    )


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_sixteen_bits_are_scaled_not_clipped(kind):
    grey = PICTURE.convert("L")
    assert gap(saved(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), kind), grey) == 0


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_transparency_shows_white(mode):
    content = saved(Image.new(mode, (8, 8)), "PNG", **({"transparency": 0} if mode == "P" else {}))
    assert decode(content).getpixel((0, 0)) == (255, 255, 255)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"<html>", "not a picture"), (saved(PICTURE, "JPEG")[:1500], "damaged")],
    ids=["empty", "html", "cut"],
)
def test_bad_files_name_the_cause(content, cause):
    with pytest.raises(PictureError, match=cause):
        decode(content)


def test_limits(tmp_path):
    with pytest.raises(PictureError, match="the limit is 210,000,000"):
        decode(b"P5 15000 15000 255 ")
    with (tmp_path / "large.jpg").open("wb") as file:
        file.truncate(pictures.MAX_BYTES + 1)
    with pytest.raises(PictureError, match="past the limit"):
        read_file(tmp_path / "large.jpg")


def exif(*entries):
    """EXIF with rotation 6, and other entries as (tag, type, count, four bytes)."""
    entries = sorted([(0x0112, 3, 1, b"\6\0\0\0"), *entries])
    packed = b"".join(struct.pack("<HHI4s", *entry) for entry in entries)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + packed + bytes(4)


def with_segment(jpeg, marker, body):
    return jpeg[:2] + struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body + jpeg[2:]


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


TAGS = st.sampled_from([0x010F, 0x011A, 0x011B, 0x0128, 0x02BC, 0x8769, 0x8825])
ENTRIES = st.lists(st.tuples(TAGS, st.integers(1, 12), st.just(1), st.binary(min_size=4, max_size=4)), max_size=4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(ENTRIES)
def test_mistyped_exif_tags_never_cost_a_picture(entries):
    assert decode(with_segment(saved(PICTURE, "JPEG"), 0xE1, exif(*entries))).size in ((128, 192), (192, 128))


@pytest.mark.parametrize("resolution", [(2, 3, b"72\0\0"), (2, 2, b"7\0\0\0"), (7, 1, b"H\0\0\0")])
def test_a_resolution_as_text_keeps_the_rotation(resolution):
    content = with_segment(saved(PICTURE, "JPEG"), 0xE1, exif((0x011A, *resolution), (0x0128, 3, 1, b"\2\0\0\0")))
    assert gap(content, decode(saved(PICTURE, "JPEG")).rotate(-90, expand=True)) == 0


def test_a_tiff_that_pillow_cannot_read_is_refused_with_a_next_step():
    content = saved(PICTURE, "TIFF", resolution=72, resolution_unit=3)
    start = content.index(struct.pack("<HHI", 282, 5, 1))
    with pytest.raises(PictureError, match="saving it again"):
        decode(content[:start] + struct.pack("<HHI4s", 282, 2, 3, b"72") + content[start + 12 :])


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_as_a_png_is(orientation, compression, tmp_path):
    tags = Image.Exif()
    tags[0x0112] = orientation
    for picture in (PICTURE, PICTURE.convert("L")):
        picture.save(tmp_path / "a.tif", exif=tags.tobytes(), compression=compression)
        assert gap(tmp_path / "a.tif", decode(saved(picture, "PNG", exif=tags.tobytes()))) == 0


@pytest.mark.parametrize("at", [33, -12], ids=["before the pixels", "after them"])
@pytest.mark.parametrize(
    "extra",
    [
        chunk(b"iCCP", b"x\0\0" + zlib.compress(bytes(3_000_000))),
        chunk(b"zTXt", b"x\0\0" + zlib.compress(bytes(2 * PngImagePlugin.MAX_TEXT_CHUNK))),
        chunk(b"pHYs", b"1"),
        chunk(b"tEXt", b"a\0b")[:-1] + b"?",
    ],
    ids=["profile", "text", "short", "checksum"],
)
def test_a_pngs_metadata_never_costs_it(extra, at):
    content = saved(PICTURE, "PNG")
    assert gap(content[:at] + extra + content[at:], PICTURE) == 0


SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
# Its first channel is green and its second red.
SWAPPED = SRGB.replace(b"rXYZ", b"....").replace(b"gXYZ", b"rXYZ").replace(b"....", b"gXYZ")
SWAPPED = SWAPPED.replace("sRGB".encode("utf-16-be"), "Swap".encode("utf-16-be"))


@pytest.mark.parametrize(("kind", "padding"), [("PNG", 0), ("PNG", 3_000_000), ("TIFF", 0), ("WEBP", 0)])
def test_a_colour_profile_is_applied_once(kind, padding):
    red, green, blue = PICTURE.split()
    content = saved(Image.merge("RGB", [green, red, blue]), kind, icc_profile=SWAPPED + bytes(padding), lossless=True)
    assert gap(content, PICTURE) < 0.5
    assert gap(decode(content), PICTURE) < 0.5


@pytest.mark.parametrize("profile", [SRGB, b"no profile"], ids=["sRGB", "damaged"])
@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_srgb_and_unusable_profiles_change_no_pixel(profile, mode):
    content = saved(PICTURE.convert(mode), "JPEG", icc_profile=profile)
    assert gap(content, Image.open(io.BytesIO(content))) == 0


@pytest.mark.parametrize(
    ("mode", "space"), [("L", b"RGB "), ("CMYK", b"RGB "), ("RGB", b"GRAY"), ("RGB", b"CMYK"), ("RGB", b"Lab ")]
)
def test_a_profile_for_other_channels_changes_no_pixel(mode, space):
    content = saved(PICTURE.convert(mode), "JPEG", icc_profile=SWAPPED[:16] + space + SWAPPED[20:])
    assert gap(content, Image.open(io.BytesIO(content))) == 0


@pytest.mark.parametrize("white", [255, 1023, 4095])
def test_fewer_bits_in_a_sixteen_bit_file_are_scaled_to_their_range(white):
    grey = PICTURE.convert("L")
    values = (np.asarray(grey) * (white / 255)).round().astype(np.uint16)
    assert gap(saved(Image.fromarray(values), "TIFF"), grey) == 0


def test_twelve_bit_colour_is_named_as_too_dark():
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"\0" + struct.pack(">3H", 4095, 2000, 100)))
    with pytest.raises(PictureError, match="too dark"):
        decode(b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b""))


def test_reading_changes_nothing_in_pillow_for_the_host():
    program = """
import warnings, numpy
from PIL import Image
Image.init()
def state(): return Image.MAX_IMAGE_PIXELS, list(warnings.filters), set(Image.OPEN)
before = state()
from vqg_models.vision.pictures import decode
decode(b"P5 1 1 255 x")
assert state() == before
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "HEIF", "BMP"])
def test_pillows_own_limit_does_not_apply_in_any_thread(kind, monkeypatch):
    content = saved(PICTURE, kind)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert {image.size for image in threaded(decode, [content] * 4, 4, 4)} == {PICTURE.size}


@pytest.mark.parametrize(("budget", "at_once"), [(0.5, 1), (2.5, 2)])
def test_threads_share_one_budget_of_pixels(monkeypatch, budget, at_once):
    monkeypatch.setattr(pictures, "BUDGET", pictures.PixelBudget(int(budget * PICTURE.width * PICTURE.height)))
    whole = set()

    def count(image):
        whole.add(threading.get_ident())
        time.sleep(0.02)
        seen = len(whole)
        whole.remove(threading.get_ident())
        return seen

    files = [saved(PICTURE, "PNG")] * 16
    assert max(threaded(lambda file: decode_and_shrink(file, count), files, 8, 16)) <= at_once


def test_peak_memory_on_huge_pictures_does_not_grow_with_threads(tmp_path):
    Image.new("RGB", (6000, 5000), "red").save(tmp_path / "a.jpg")
    program = """
import sys, psutil
from pathlib import Path
from vqg_models.streams import threaded
from vqg_models.vision import pictures
pictures.BUDGET = pictures.PixelBudget(40_000_000)
def shrink(image): return pictures.square_pixels(image, 224), psutil.Process().memory_info().rss
def read(_): return pictures.decode_and_shrink(Path("a.jpg"), shrink)
results = list(threaded(read, range(8), int(sys.argv[1]), 8))
print(max(memory for _, memory in results))
"""
    one, eight = (
        int(subprocess.check_output([sys.executable, "-c", program, threads], cwd=tmp_path)) for threads in "18"
    )
    assert eight < 1.4 * one


def test_a_path_its_bytes_and_its_image_give_one_square(tmp_path):
    (tmp_path / "a.jpg").write_bytes(with_segment(saved(PICTURE, "JPEG"), 0xE1, exif()))
    expected = square_pixels(Image.open(tmp_path / "a.jpg").rotate(-90, expand=True), 32)
    for source in (tmp_path / "a.jpg", (tmp_path / "a.jpg").read_bytes(), Image.open(tmp_path / "a.jpg")):
        assert np.array_equal(decode_square(source, 32), expected)


def test_an_open_file_is_one_picture(tmp_path):
    from vqg_models.questioner import _expanded

    (tmp_path / "a.png").write_bytes(saved(PICTURE, "PNG"))
    with (tmp_path / "a.png").open("rb") as file:
        assert list(_expanded(file)) == list(_expanded(file)) == [saved(PICTURE, "PNG")]
    with (tmp_path / "a.png").open() as file, pytest.raises(VqgError, match="binary mode"):
        list(_expanded(file))


def test_linked_folders_are_entered_once_and_broken_links_are_named(tmp_path):
    for name in ("top/own/a.jpg", "elsewhere/b.jpg", "unasked.jpg"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    links = {"top/linked": "elsewhere", "top/again": "top/own", "elsewhere/loop": "elsewhere", "top/up": "."}
    for link, target in (links | {"top/gone": "nowhere"}).items():
        (tmp_path / link).symlink_to(tmp_path / target)
    found = [path.relative_to(tmp_path / "top").as_posix() for path in pictures_in([tmp_path / "top"])]
    assert found == ["gone", "linked/b.jpg", "own/a.jpg"]
