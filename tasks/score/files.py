"""Scores any system's output files under the pipeline's protocol."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from vqg.tasks.readers.cells import brief
from vqg.tasks.readers.columns import header_key
from vqg.tasks.readers.matching import match_images
from vqg.tasks.readers.questions import (
    IMAGE,
    read_candidates,
    read_references,
    sample_of,
    texts_by_image,
    which_column,
)
from vqg.tasks.readers.tables import Table
from vqg_models.errors import VqgError
from vqg_models.metrics.java import has_java, why_no_meteor
from vqg_models.metrics.protocol import signature
from vqg_models.text import tokenize

__all__ = ["match_images", "read_questions", "score_files"]

log = logging.getLogger(__name__)

_THREE_WORDS = re.compile(r"[^\W\d] \w+ [^\W\d]")

Texts = dict[str, list[str]]


def read_questions(path: Path) -> Texts:
    """A system's questions, by the names that its file gives the images. An image that got none is listed with none."""
    table = read_candidates(path)
    log.info("%s", table.describe())
    return texts_by_image(table)


def score_files(
    candidates: Path,
    references: Path,
    training: list[Path],
    meteor: bool = True,
    *,
    image_column: str | Sequence[str] | None = None,
    candidate_column: str | Sequence[str] | None = None,
    reference_column: str | Sequence[str] | None = None,
) -> dict[str, Any]:
    """`image_column` has one header for both files, or the candidates' and then the references'."""
    with_meteor = meteor and has_java()
    if meteor and not with_meteor:
        log.warning("%s", why_no_meteor())
    from vqg_models.metrics.meteor import ALIGNER
    from vqg_models.metrics.scorer import score

    if with_meteor:
        ALIGNER.start()
    if isinstance(image_column, str):
        image_column = [image_column]
    image_columns: Sequence[str | None] = image_column or [None]
    our_table = read_candidates(candidates, image_columns[0], candidate_column)
    their_table = read_references(references, image_columns[-1], reference_column)
    ours, theirs = _paired(our_table, [their_table] if image_column else _by_each_name(their_table, our_table))
    if not candidate_column:
        _refuse_the_references(our_table, ours, theirs)
    _warn_of_gaps(ours, theirs)

    trained_on = (texts for path in training for texts in texts_by_image(read_references(path)).values())
    seen = {" ".join(tokenize(text)) for texts in trained_on for text in texts}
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


def _by_each_name(references: Table, candidates: Table) -> list[Table]:
    """The references under each column that names their images, starting with one that the candidates use too."""
    shared = header_key(candidates.names("image_id")[0])
    keys = list(map(header_key, references.header))
    places = list(dict.fromkeys(place for found in IMAGE.matches(references.header) for place in found))
    if len(places) > 1 and shared != "id":
        places = [place for place in places if keys[place] != "id"]
    places.sort(key=lambda place: keys[place] != shared)
    filled = [place for place in places if all(sample_of(references, place))] or places[:1]
    return [replace(references, places=references.places | {"image_id": [place]}) for place in filled]


def _paired(candidates: Table, readings: list[Table]) -> tuple[Texts, Texts]:
    """Both files' texts under the references' ids, by the first reading of those that knows every candidate."""
    named = texts_by_image(candidates)
    if not any(named.values()):
        raise VqgError(f"Every question in {candidates.path} is empty.")
    failures = []
    for references in readings:
        theirs = _worded(texts_by_image(references))
        ids = match_images(named, theirs)
        strays = [name for name, texts in named.items() if texts and name not in ids]
        if strays:
            failures.append((strays, references))
            continue
        ours: Texts = {}
        for name, image in ids.items():
            ours.setdefault(image, []).extend(named[name])
        log.info("Candidates in %s\nReferences in %s", candidates.describe(), references.describe())
        return ours, theirs
    strays, references = min(failures, key=lambda failure: len(failure[0]))
    raise VqgError(
        f"{len(strays):,} of the {len(named):,} images in {candidates.path} have no reference in {references.path}, "
        f"such as {', '.join(map(brief, strays[:3]))}. Check that both files are of the same split and use the same "
        f"ids, or name their columns with --image-column.\n  {candidates.describe()}\n  {references.describe()}"
    )


def _worded(texts_of: Texts) -> Texts:
    worded = {image: [text for text in texts if re.search(r"\w", text)] for image, texts in texts_of.items()}
    return {image: texts for image, texts in worded.items() if texts}


def _refuse_the_references(candidates: Table, ours: Texts, theirs: Texts) -> None:
    """Candidates that are all references, beside another column of sentences, came from the wrong column."""
    if not all(set(texts) <= set(theirs[image]) for image, texts in ours.items()):
        return
    others = []
    for place in candidates.unused:
        cells = sample_of(candidates, place)
        if 2 * sum(bool(_THREE_WORDS.search(cell)) for cell in cells) > len(cells):
            others.append(candidates.header[place])
    if others:
        raise which_column(candidates, others)


def _warn_of_gaps(ours: Texts, theirs: Texts) -> None:
    if silent := [image for image, texts in ours.items() if not texts]:
        log.warning("%s images have an empty question, and score 0, such as %s.", f"{len(silent):,}", brief(silent[0]))
    if len(ours) < len(theirs):
        log.warning("Scoring %s of the %s images that have references.", f"{len(ours):,}", f"{len(theirs):,}")
    if len(ours) == 1:
        log.warning("CIDEr weighs words by how few images use them, so with one image it is 0.")
