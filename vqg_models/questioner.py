"""A model folder, ready to ask about pictures."""

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import repeat, tee
from pathlib import Path
from typing import BinaryIO, NotRequired, TypedDict, cast

import numpy as np
from PIL import Image

from vqg_models.devices import choose_device, half_the_threads
from vqg_models.errors import VqgError, unknown
from vqg_models.generators.recurrent.weights import Model
from vqg_models.generators.recurrent.writer import Request, Writer
from vqg_models.samplers import MAX_BEAMS, parse_sampler
from vqg_models.streams import chunks
from vqg_models.text import MAX_CHARACTERS, tokenize
from vqg_models.vision.encoder import Encoder, Features, runnable, shared_graph_folder
from vqg_models.vision.folders import pictures_in
from vqg_models.vision.pictures import PictureError, read_open_file
from vqg_models.vision.spec import EncoderSpec

Picture = str | os.PathLike[str] | Image.Image | bytes | BinaryIO
BATCH = 32
MAX_PREFIX_WORDS = 12


class Answer(TypedDict):
    image: str | None  # The path, if the picture came as one.
    questions: NotRequired[list[str]]  # Best first.
    error: NotRequired[str]


class Questioner:
    def __init__(self, folder: Path, graphs: Path | None = None, device: str = "auto") -> None:
        """`graphs` is where the prepared backbone is kept. By default it is the Hugging Face cache."""
        self.folder, self.graphs, self.device = folder, graphs, choose_device(device)
        self.model = Model.load(folder, self.device)
        self.writer = Writer(self.model)

    @cached_property
    def encoders(self) -> dict[str, Encoder]:
        folders = {"image": self.folder} | (
            {"place": self.folder / "place"} if "place" in self.model.recipe.cues else {}
        )
        graphs = self.graphs or shared_graph_folder()
        return {
            cue: Encoder(runnable(EncoderSpec.load(one)), one, graphs, self.device.type) for cue, one in folders.items()
        }

    def ask(
        self,
        images: Picture | Iterable[Picture],
        n: int = 5,
        *,
        seed: int | None = None,
        caption: str | None = None,
        style: str | None = None,
        starts_with: str | None = None,
        sampler: str | None = None,
    ) -> list[Answer]:
        """One answer for each picture: a path, each picture in a folder, a PIL image or a file's bytes."""
        return list(self.stream(images, self.request(n, seed, style, starts_with, sampler), caption))

    def request(
        self,
        n: int,
        seed: int | None = None,
        style: str | None = None,
        starts_with: str | None = None,
        sampler: str | None = None,
    ) -> Request:
        model = self.model
        if not 1 <= n <= MAX_BEAMS:
            raise VqgError(f"The number of questions must be from 1 to {MAX_BEAMS}.")
        if seed is not None and seed < 0:
            raise VqgError("The seed must not be negative.")
        if style not in (None, "natural", "literal"):
            raise unknown("style", str(style), ("natural", "literal"))
        if style and not (model.recipe.styled and style in model.rarity):
            raise VqgError(
                f"The model {model.name} was not trained to tell a {style} style apart. Leave the style out."
            )
        prefix = tuple(tokenize((starts_with or "")[:MAX_CHARACTERS]))
        if len(prefix) > MAX_PREFIX_WORDS:
            raise VqgError(f"A question's start may have at most {MAX_PREFIX_WORDS} words.")
        own = parse_sampler(model.recipe.samplers[0])
        chosen = parse_sampler(sampler) if sampler else own if n == own.count == 1 else parse_sampler(f"diverse-{n}")
        request = Request(chosen, style or model.default_style, model.seed if seed is None else seed, prefix)
        self.writer.check(request)
        return request

    def stream(
        self, images: Picture | Iterable[Picture], request: Request, caption: str | None = None
    ) -> Iterator[Answer]:
        """Answers as they are ready, in order. Memory does not grow with their number."""
        if caption is not None and not self.model.recipe.reads_captions:
            raise VqgError(f"The model {self.model.name} reads no captions. Leave the caption out, or use mdn-joint.")
        if caption is not None and len(caption) > MAX_CHARACTERS:
            raise VqgError(f"A caption may have at most {MAX_CHARACTERS:,} characters.")
        pictures, *copies = tee(_expanded(images), 1 + len(self.encoders))
        encoded = (
            encoder.encode(copy, lambda one: one) for encoder, copy in zip(self.encoders.values(), copies, strict=True)
        )
        for batch in chunks(zip(pictures, zip(*encoded, strict=True), strict=True), BATCH):
            good = [results for _, results in batch if not any(isinstance(one, PictureError) for one in results)]
            captions = list(repeat(tokenize(caption or ""), len(good)))
            with half_the_threads():
                written = iter(self.writer.write(self.cues(good), request, captions) if good else ())
            for picture, results in batch:
                name = str(picture) if isinstance(picture, Path) else None
                if error := next((one for one in results if isinstance(one, PictureError)), None):
                    yield {"image": name, "error": str(error)}
                elif questions := next(written):
                    yield {"image": name, "questions": questions}
                else:
                    yield {"image": name, "error": "the model has no well-formed question that starts that way"}

    def cues(self, encoded: Sequence[Sequence[Features]]) -> dict[str, np.ndarray]:
        """What the writer takes, from each picture's result under each encoder."""
        cues = {
            cue: np.stack([results[place].vector for results in encoded]) for place, cue in enumerate(self.encoders)
        }
        return cues | (
            {"grid": np.stack([results[0].grid for results in encoded])} if "grid" in self.model.recipe.cues else {}
        )


def _expanded(images: Picture | Iterable[Picture]) -> Iterator[Path | Image.Image | bytes]:
    is_one = isinstance(images, str | os.PathLike | Image.Image | bytes) or hasattr(images, "read")
    for image in cast("Iterable[Picture]", [images] if is_one else images):
        if isinstance(image, str | os.PathLike):
            yield from pictures_in([Path(image)])
        elif isinstance(image, Image.Image):
            with contextlib.suppress(OSError, ValueError):  # Reported when it is read.
                image.load()  # Here, since the caller may close it next, and threads cannot share its file.
            yield image
        elif isinstance(image, bytes):
            yield image
        elif hasattr(image, "read"):
            yield read_open_file(image)
        else:
            raise VqgError(f"A picture must be a path, a PIL image, bytes or an open file, not {type(image).__name__}.")
