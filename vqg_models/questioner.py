"""A model folder, ready to ask about pictures."""

import contextlib
import hashlib
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import repeat, tee
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, NotRequired, TypedDict, cast

import numpy as np
from PIL import Image

from vqg_models.chat.chat import BadReply
from vqg_models.errors import VqgError, unknown
from vqg_models.gpus import device_type
from vqg_models.judges.chat import ChatJudge
from vqg_models.model import Model
from vqg_models.photograph import FEATURES, Photograph, encoder_folder
from vqg_models.question import QUESTION_STYLES, Question, texts_of
from vqg_models.request import Request
from vqg_models.runtime import Runtime
from vqg_models.samplers import MAX_BEAMS, Choosing, parse_sampler
from vqg_models.streams import chunks, cores, for_some
from vqg_models.text import MAX_CHARACTERS, tokenize
from vqg_models.vision.blank import is_blank
from vqg_models.vision.folders import pictures_in
from vqg_models.vision.pictures import PictureError, decode, decode_square, read_file, read_open_file
from vqg_models.vision.spec import EncoderSpec

if TYPE_CHECKING:  # They import PyTorch, which a model on a server does without.
    from vqg_models.vision.encoder import Encoder, Features

Picture = str | os.PathLike[str] | Image.Image | bytes | BinaryIO
Captions = str | Iterable[str | None] | None  # One for all the pictures, or one for each.
Captioned = tuple[Path | Image.Image | bytes, str | None]
Seen = tuple[str | None, Photograph | PictureError]
BATCH = 32
MAX_PREFIX_WORDS = 12


class Answer(TypedDict):
    """A picture's reply as plain values, which is what `ask --json` prints."""

    image: str | None  # The path, if the picture came as one.
    model: str
    questions: NotRequired[list[str]]  # Best first. The other lists follow this one.
    question_ids: NotRequired[list[str]]
    answers: NotRequired[list[str | None]]  # Only where the model gave any.
    confidence: NotRequired[list[float | None]]  # Each one's chance of being true. None where nothing was checked.
    style: NotRequired[str]
    note: NotRequired[str]  # Why there are fewer questions than were asked for.
    error: NotRequired[str]


class Reply(NamedTuple):
    image: str | None
    model: str
    questions: list[Question]
    error: str | None = None  # Why there are none.
    note: str | None = None  # Why there are few.
    failed: bool = False  # Whether the error is a chat model's failed reply, so that asking again may help.

    def plain(self) -> Answer:
        answer, questions = Answer(image=self.image, model=self.model), self.questions
        if self.error:
            return answer | {"error": self.error}
        answer["questions"], answer["question_ids"] = texts_of(questions), [one.id for one in questions]
        answer["confidence"], answer["style"] = [one.confidence for one in questions], questions[0].style
        if any(one.answer for one in questions):
            answer["answers"] = [one.answer for one in questions]
        if self.note:
            answer["note"] = self.note
        return answer


class Questioner:
    def __init__(
        self,
        folder: Path,
        graphs: Path | None = None,
        device: str = "auto",
        *,
        servers: Mapping[str, str] | None = None,
        replies: Path | None = None,
    ) -> None:
        """`graphs` is where the prepared backbone is kept. By default it is the Hugging Face cache."""
        self.folder, self.runtime = folder, Runtime(device_type(device), graphs, servers=servers or {}, replies=replies)
        self.model = Model.load(folder, self.runtime)

    @cached_property
    def encoders(self) -> dict[str, "Encoder"]:
        encoders = {}
        needs = self.model.generator.needs
        with_grid = {FEATURES[name].encoder for name in needs.features if FEATURES[name].array == "grid"}
        for name in needs.encoders:
            from vqg_models.vision.encoder import Encoder, runnable

            folder = encoder_folder(self.folder, name)
            spec = runnable(EncoderSpec.load(folder), self.runtime.device)
            encoders[name] = Encoder(spec, folder, self.runtime.graphs, self.runtime.device, grid=name in with_grid)
            encoders[name].threads = max(1, cores() - 1)  # Choosing the questions is the slower work, and gets a core.
        return encoders

    def ask(
        self,
        images: Picture | Iterable[Picture],
        n: int = 5,
        *,
        seed: int | None = None,
        caption: Captions = None,
        style: str | None = None,
        starts_with: str | None = None,
        sampler: str | None = None,
        about: str | None = None,
        premise_check: bool = True,
        instruction: str | None = None,
    ) -> list[Answer]:
        """One answer for each picture: a path, each picture in a folder, a PIL image or a file's bytes."""
        request = self.request(
            n, seed, style, starts_with, sampler, about, premise_check=premise_check, instruction=instruction
        )
        return [reply.plain() for reply in self.stream(images, request, caption)]

    def request(
        self,
        n: int,
        seed: int | None = None,
        style: str | None = None,
        starts_with: str | None = None,
        sampler: str | None = None,
        about: str | None = None,
        *,
        premise_check: bool = True,
        instruction: str | None = None,
    ) -> Request:
        model = self.model
        if not 1 <= n <= MAX_BEAMS:
            raise VqgError(f"The number of questions must be from 1 to {MAX_BEAMS}.")
        if seed is not None and seed < 0:
            raise VqgError("The seed must not be negative.")
        if style not in (None, *QUESTION_STYLES):
            raise unknown("style", str(style), QUESTION_STYLES)
        if style and not (model.generator.tells_styles_apart and style in model.styles):
            raise VqgError(
                f"The model {model.name} was not trained to tell a {style} style apart. Leave the style out."
            )
        prefix = tuple(tokenize((starts_with or "")[:MAX_CHARACTERS]))
        if len(prefix) > MAX_PREFIX_WORDS:
            raise VqgError(f"A question's start may have at most {MAX_PREFIX_WORDS} words.")
        topic = " ".join((about or "")[:MAX_CHARACTERS].split())
        if about and not 1 <= len(tokenize(topic)) <= MAX_PREFIX_WORDS:
            raise VqgError(f"A topic must have from 1 to {MAX_PREFIX_WORDS} words.")
        chosen = parse_sampler(sampler) if sampler else model.generator.sampler_for(n, style or model.default_style)
        if premise_check and isinstance(model.judge, ChatJudge) and not isinstance(chosen, Choosing):
            if sampler:
                raise VqgError(f"The sampler {sampler} hears no judge. Use diverse-5, or add --no-premise-check.")
            chosen = parse_sampler(f"diverse-{n}")
        if len(instruction := (instruction or "").strip()) > MAX_CHARACTERS:
            raise VqgError(f"An instruction may have at most {MAX_CHARACTERS:,} characters.")
        seed = model.seed if seed is None else seed
        request = Request(
            chosen, style or model.default_style, seed, prefix, topic, premise_check, instruction=instruction
        )
        model.check(request)
        return request

    def stream(
        self, images: Picture | Iterable[Picture], request: Request, caption: Captions = None
    ) -> Iterator[Reply]:
        """Replies as they are ready, in order. Memory does not grow with their number."""
        looked_at = self._looked_at(self._captioned(images, caption))
        for (name, seen), chosen in for_some(partial(self._written, request), looked_at, _is_readable):
            if chosen is None:
                yield Reply(name, self.model.name, [], str(seen))
            elif isinstance(chosen, BadReply):
                yield Reply(name, self.model.name, [], str(chosen), failed=True)
            elif chosen:
                yield Reply(name, self.model.name, list(map(_rounded, chosen)), note=self._why_few(chosen, request))
            else:
                yield Reply(name, self.model.name, [], _why_none(request))

    def _written(self, request: Request, readable: Iterator[Seen]) -> Iterator[list[Question] | BadReply]:
        model, photographs = self.model, (cast("Photograph", seen) for _, seen in readable)
        shares_cores = any(one.spec.precision == "int8" for one in self.encoders.values())
        if model.generator.is_slow or isinstance(model.judge, ChatJudge) or not shares_cores:
            yield from model.stream(photographs, request, BATCH)
            return
        from vqg_models.devices import half_the_threads

        for batch in chunks(photographs, BATCH):
            with half_the_threads():
                written = model.write(batch, request)
            yield from written

    def _captioned(self, images: Picture | Iterable[Picture], caption: Captions) -> Iterator[Captioned]:
        is_one = isinstance(images, str | os.PathLike | Image.Image | bytes) or hasattr(images, "read")
        given = cast("Iterable[Picture]", [images] if is_one else images)
        if caption is None or isinstance(caption, str):
            captions: Iterable[str | None] = repeat(self._checked(caption))
        else:
            given, captions = list(given), list(map(self._checked, caption))
            if len(given) != len(captions):
                raise VqgError(f"There are {len(captions):,} captions for {len(given):,} pictures. Give one for each.")
        return ((picture, own) for image, own in zip(given, captions, strict=False) for picture in _expanded(image))

    def _checked(self, caption: object) -> str | None:
        if caption is None or (isinstance(caption, float) and math.isnan(caption)):  # As pandas has an empty cell.
            return None
        if not isinstance(caption, str):
            raise VqgError(f"A caption must be text, not {type(caption).__name__}.")
        if not self.model.generator.reads_captions:
            raise VqgError(
                f"The model {self.model.name} reads no captions. Leave the caption out, or use starter or vlm."
            )
        if len(caption) > MAX_CHARACTERS:
            raise VqgError(f"A caption may have at most {MAX_CHARACTERS:,} characters.")
        return caption

    def _why_few(self, chosen: list[Question], request: Request) -> str | None:
        sampler = request.sampler
        if not (isinstance(sampler, Choosing) and sampler.selector.wants_more(chosen, sampler.count)):
            return None
        reasons = ["were repeats"]
        if request.prefix:
            reasons.append("did not start that way")
        if request.about:
            reasons.append(f"were not about {request.about}")
        if request.judged and self.model.judge:
            reasons.append("were turned down by its judge")
        return f"only {len(chosen)} of {sampler.count} questions, since the model's others {' or '.join(reasons)}"

    def _looked_at(self, captioned: Iterator[Captioned]) -> Iterator[Seen]:
        """Each picture's path, and the picture with its features or else why it has none."""
        pictures, *copies = tee(captioned, 1 + len(self.encoders))
        streams = [
            encoder.encode(copy, itemgetter(0)) for encoder, copy in zip(self.encoders.values(), copies, strict=True)
        ]
        for (picture, caption), *results in zip(pictures, *streams, strict=True):
            name = str(picture) if isinstance(picture, Path) else None
            try:
                yield name, _photograph(picture, dict(zip(self.encoders, results, strict=True)), caption)
            except PictureError as error:
                yield name, error


def _is_readable(seen: Seen) -> bool:
    return isinstance(seen[1], Photograph)


def _rounded(question: Question) -> Question:
    return question._replace(confidence=question.confidence and round(question.confidence, 3))


def _why_none(request: Request) -> str:
    reason = "the model has no well-formed question"
    if request.prefix:
        reason += " that starts that way"
    if request.about:
        reason += f" about {request.about}"
    return f"{reason} for what this picture shows"


def _photograph(
    picture: Path | Image.Image | bytes, encoded: dict[str, "Features | PictureError"], caption: str | None
) -> Photograph:
    blank = False
    for result in encoded.values():
        if isinstance(result, PictureError):
            raise result
        blank = result.is_blank
    if not encoded:  # Nothing has read it yet.
        blank = is_blank(decode_square(picture, 224))
    if blank:
        raise PictureError("the picture is blank, so there is nothing to ask about")

    def features(name: str) -> np.ndarray:
        return getattr(encoded[FEATURES[name].encoder], FEATURES[name].array)

    if isinstance(picture, Path):  # Few generators want its digest, which would take a second reading.
        return Photograph(str(picture), lambda: _sha256(read_file(picture)), lambda: decode(picture), features, caption)
    digest = _sha256(picture.tobytes() if isinstance(picture, Image.Image) else picture)
    return Photograph(digest, digest, lambda: decode(picture), features, caption)


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _expanded(image: Picture) -> Iterator[Path | Image.Image | bytes]:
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
