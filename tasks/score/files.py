"""Scores any system's output files under the pipeline's protocol."""

import logging
import re
from pathlib import Path
from typing import Any

from vqg.tasks.readers.tables import cell_text, cell_texts, read_table
from vqg_models.errors import VqgError
from vqg_models.metrics.protocol import NO_JAVA, has_java, signature
from vqg_models.samplers import MAX_SAMPLES
from vqg_models.text import MAX_CHARACTERS, tokenize

log = logging.getLogger(__name__)

_COLUMNS = {
    "image": ["image_id", "image", "id", "file", "filename"],
    "text": ["question", "questions", "caption", "captions", "candidate", "prediction", "reference", "text"],
}


def read_questions(path: Path) -> dict[str, list[str]]:
    """Texts by image. An image whose text is empty is listed with none."""
    texts: dict[str, list[str]] = {}
    for line, row in read_table(path, _COLUMNS, ["image", "text"]):
        if not (image := cell_text(row.get("image"))):
            raise VqgError(f"{path}, row {line}: the image id is empty.")
        if isinstance(row.get("text"), dict):
            raise VqgError(f"{path}, row {line}: expected text, or a list of texts.")
        # 42, "42", 000042 and the pipeline's coco/42 are one image.
        number = re.fullmatch(r"(?:coco/)?0*(\d+)(?:\.0+)?|(?:flickr|bing)/([\w-]+)", image)
        found = texts.setdefault((number[1] or number[2]) if number else image, [])
        found += (new := cell_texts(row.get("text"), "---"))
        if any(len(text) > MAX_CHARACTERS for text in new):
            raise VqgError(f"{path}, row {line}: a text is past the limit of {MAX_CHARACTERS:,} characters.")
        if len(found) > MAX_SAMPLES:
            raise VqgError(f"{path}, row {line}: image {image} is past the limit of {MAX_SAMPLES:,} texts.")
    if not texts:
        raise VqgError(f"{path} has no rows.")
    return texts


def score_files(candidates: Path, references: Path, training: list[Path], meteor: bool = True) -> dict[str, Any]:
    with_meteor = meteor and has_java()
    if meteor and not with_meteor:
        log.warning(NO_JAVA)
    from vqg_models.metrics.meteor import ALIGNER
    from vqg_models.metrics.scorer import score

    if with_meteor:
        ALIGNER.start()
    ours = read_questions(candidates)
    if len(silent := [image for image, texts in ours.items() if not texts]) == len(ours):
        raise VqgError(f"Every question in {candidates} is empty.")
    if silent:
        log.warning("%s images have an empty question, and score 0, such as %s.", f"{len(silent):,}", silent[0])
    theirs = {
        image: worded
        for image, texts in read_questions(references).items()
        if (worded := [text for text in texts if re.search(r"\w", text)])
    }
    if strays := [image for image in ours if image not in theirs]:
        raise VqgError(
            f"{len(strays):,} of the {len(ours):,} images in {candidates} have no reference in {references}, "
            f"such as {', '.join(strays[:3])}. Check that both files are of the same split and use the same ids."
        )
    if len(ours) < len(theirs):
        log.warning("Scoring %s of the %s images that have references.", f"{len(ours):,}", f"{len(theirs):,}")
    if len(ours) == 1:
        log.warning("CIDEr weighs words by how few images use them, so with one image it is 0.")
    seen = {" ".join(tokenize(text)) for path in training for texts in read_questions(path).values() for text in texts}
    images = sorted(ours)
    card = score([ours[image] for image in images], [theirs[image] for image in images], seen or None, with_meteor)
    scores: dict[str, Any] = card.scores()
    if "strength" in scores:
        scores.setdefault("inventiveness", None)
    return scores | {
        "n_images": len(card),
        "n_listed": len(theirs),
        "signature": signature(with_meteor),
        "intervals": card.intervals(),
    }
