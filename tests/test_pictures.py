import io

import numpy as np
import pytest
from PIL import Image

from vqg.tasks.fetch.scenes import Scene
from vqg_models.vision import pictures
from vqg_models.vision.pictures import PictureError, decode, read_file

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
