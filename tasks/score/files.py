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
from vqg.tasks.readers.questions import CANDIDATE, IMAGE, REFERENCE, questions_by_image, refuse_rivals
from vqg.tasks.readers.tables import Table, read_table
from vqg_models.errors import VqgError
from vqg_models.metrics.java import has_java, why_no_meteor
from vqg_models.metrics.protocol import signature
from vqg_models.question import texts_of
from vqg_models.text import tokenize

log = logging.getLogger(__name__)

_THREE_WORDS = re.compile(r"[^\W\d] \w+ [^\W\d]")

Texts = dict[str, list[str]]


def score_files(
    candidates: Path,
    references: Path,
    training: list[Path],
    meteor: bool = True,
    *,
    image_column: str | Sequence[str] | None = None,
    candidate_column: str | Sequence[str] | None = None,
    reference_column: str | Sequence[str] | None = None,
    encoding: str | None = None,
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
    our_table = read_table(candidates, [IMAGE.named(image_columns[0]), CANDIDATE.named(candidate_column)], encoding)
    # References may name their images in two ways. The column that the candidates have too comes first.
    alike = replace(IMAGE, patterns=(header_key(our_table.names("image_id")[0]), *IMAGE.patterns))
    their_table = read_table(references, [alike.named(image_columns[-1]), REFERENCE.named(reference_column)], encoding)
    if not candidate_column:
        refuse_rivals(our_table)
    ours, theirs = _paired(our_table, their_table)
    if not candidate_column and all(set(texts) <= set(theirs[image]) for image, texts in ours.items()):
        refuse_rivals(our_table, _THREE_WORDS.search)  # These may be the references, beside a system's sentences.
    _warn_of_gaps(ours, theirs)

    trained_on = (_texts(read_table(path, [IMAGE, REFERENCE], encoding)) for path in training)
    seen = {" ".join(tokenize(text)) for file in trained_on for texts in file.values() for text in texts}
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


def _texts(table: Table) -> Texts:
    return {image: texts_of(questions) for image, questions in questions_by_image(table).items()}


def _paired(candidates: Table, references: Table) -> tuple[Texts, Texts]:
    """Both files' texts, under the references' ids."""
    named = _texts(candidates)
    if not any(named.values()):
        raise VqgError(f"Every question in {candidates.path} is empty.")
    worded = {image: [text for text in texts if re.search(r"\w", text)] for image, texts in _texts(references).items()}
    theirs = {image: texts for image, texts in worded.items() if texts}
    ids = match_images(named, theirs)
    if strays := [name for name, texts in named.items() if texts and name not in ids]:
        raise VqgError(
            f"{len(strays):,} of the {len(named):,} images among the candidates have no reference, such as "
            f"{', '.join(map(brief, strays[:3]))}. Check that both files are of the same split and use the same ids, "
            f"or name their columns with --image-column.\n  {candidates.describe()}\n  {references.describe()}"
        )
    log.info("Candidates in %s\nReferences in %s", candidates.describe(), references.describe())
    ours: Texts = {}
    for name, image in ids.items():
        ours.setdefault(image, []).extend(named[name])
    return ours, theirs


def _warn_of_gaps(ours: Texts, theirs: Texts) -> None:
    if silent := [image for image, texts in ours.items() if not texts]:
        log.warning("%s images have an empty question, and score 0, such as %s.", f"{len(silent):,}", brief(silent[0]))
    if len(ours) < len(theirs):
        log.warning("Scoring %s of the %s images that have references.", f"{len(ours):,}", f"{len(theirs):,}")
    if len(ours) == 1:
        log.warning("CIDEr weighs words by how few images use them, so with one image it is 0.")
