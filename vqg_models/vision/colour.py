"""Any depth, transparency and colour profile, as 8-bit sRGB."""

import io
from functools import lru_cache
from itertools import product

import numpy as np
from PIL import Image, ImageCms

# The most by which a profile may move a colour, of 255, and still be sRGB. The many that bear its name differ more.
SAME_AS_SRGB = 2
NAMED_SRGB_GREYS = 24

_CHANNELS = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK"}


def as_srgb(image: Image.Image) -> Image.Image:
    """A profile that is damaged, or is for other channels than the picture has, is ignored."""
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I") or image.mode == "F":
        image = _eight_bits(image)
    channels = _CHANNELS.get(image.mode, "RGB")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    transform = _to_srgb(profile, channels) if profile and isinstance(profile, bytes) else None
    if transform:
        return transform.apply(_in_mode(image, channels))
    return _in_mode(image, "RGB")


def _in_mode(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


def _eight_bits(image: Image.Image) -> Image.Image:
    """Pillow would clip these at 255, to plain white."""
    values = np.nan_to_num(np.array(image, dtype=np.float32), copy=False, posinf=0, neginf=0)
    values *= 255 / _white(image.mode, float(values.max()))
    return Image.fromarray(values.round(out=values).clip(0, 255, out=values).astype(np.uint8))


def _white(mode: str, brightest: float) -> float:
    """Cameras and scanners store 8, 10 or 12 bits in a file of 16, which would be black at its full range."""
    if mode == "F" and brightest <= 1:
        return 1
    return next((white for white in (255, 1023, 4095, 65535) if brightest <= white), brightest)


@lru_cache(maxsize=8)
def _to_srgb(content: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """None where the pixels are to be left as they are."""
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(content))
        transform = ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (ImageCms.PyCMSError, OSError, ValueError):
        return None
    if mode != "CMYK" and _is_srgb(transform, profile.profile.profile_description or ""):
        return None
    return transform


def _is_srgb(transform: ImageCms.ImageCmsTransform, name: str) -> bool:
    levels = range(0, 256, 17)

    def moved(colours: list[tuple[int, ...]]) -> int:
        before = Image.fromarray(np.array([colours], np.uint8)).convert(transform.input_mode)
        after = np.asarray(transform.apply(before), int)
        return int(np.abs(after - np.asarray(before.convert("RGB"))).max())

    if "srgb" in name.lower():  # Linear sRGB bears the name too, and moves the greys far.
        return moved([(level, level, level) for level in levels]) <= NAMED_SRGB_GREYS
    return moved(list(product(levels, repeat=3))) <= SAME_AS_SRGB
