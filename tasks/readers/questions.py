"""Files of questions to score: a system's candidates, or the references that people wrote."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from vqg.tasks.readers.cells import CellError, brief, cell_text
from vqg.tasks.readers.columns import (
    ADDRESS_HEADERS,
    CAPTION_HEADER,
    FILE_HEADERS,
    ID_HEADERS,
    QUESTION_HEADER,
    Role,
    quoted,
)
from vqg.tasks.readers.matching import plain_number
from vqg.tasks.readers.tables import Table, picture_in, read_table
from vqg_models.errors import VqgError
from vqg_models.samplers import MAX_SAMPLES

SAMPLED_ROWS = 200

_OF_TEXT = "(?:questions?|captions?|texts?|s)?"
_PREDICTED = f"(?:model)?(?:pred|predicted|prediction|gen|generated|generation|candidate|hyp|hypothes[ie]s){_OF_TEXT}"
_GOLD = f"(?:ref|reference|gold|gt|groundtruth|true|human){_OF_TEXT}"
_PLAIN = (QUESTION_HEADER, CAPTION_HEADER, "texts?")

# A column named `id` often numbers the rows, so it comes last.
IMAGE = Role("image_id", (*ID_HEADERS, *FILE_HEADERS, *ADDRESS_HEADERS, "id"), required=True, setting="--image-column")
CANDIDATE = Role(
    "question",
    (_PREDICTED, "(?:model)?outputs?", *_PLAIN, _GOLD),
    required=True,
    is_text=True,
    setting="--candidate-column",
)
REFERENCE = replace(CANDIDATE, patterns=(_GOLD, *_PLAIN, f"target{_OF_TEXT}", _PREDICTED), setting="--reference-column")


def read_candidates(path: Path, image_column: str | None = None, columns: str | Sequence[str] | None = None) -> Table:
    table = read_table(path, [IMAGE.named(image_column), CANDIDATE.named(columns)])
    predicted = replace(CANDIDATE, patterns=CANDIDATE.patterns[:2])
    if not columns and not predicted.matches(table.header):
        _refuse_other_questions(table)
    return table


def read_references(path: Path, image_column: str | None = None, columns: str | Sequence[str] | None = None) -> Table:
    return read_table(path, [IMAGE.named(image_column), REFERENCE.named(columns)])


def _refuse_other_questions(table: Table) -> None:
    """Beside a column of questions under some model's name, one named `question` may well be the references."""
    gold = replace(REFERENCE, patterns=(_GOLD, f"target{_OF_TEXT}"))
    known = {place for places in gold.matches(table.header) for place in places}
    for place in table.unused:
        texts = [text for text in sample_of(table, place) if text]
        if place not in known and 2 * sum("?" in text and " " in text for text in texts) > len(texts):
            raise which_column(table, [table.header[place]])


def sample_of(table: Table, place: int) -> list[str]:
    return [cell_text(cells[place]) for _, cells in table.rows[:SAMPLED_ROWS]]


def which_column(table: Table, others: list[str]) -> VqgError:
    return VqgError(
        f"{table.path} may have the system's questions in {quoted(table.names('question'))} or in {quoted(others)}. "
        "Give that column the header 'prediction', or name it with `vqg score --candidate-column`."
    )


def texts_by_image(table: Table) -> dict[str, list[str]]:
    """An image whose text is empty is listed with none."""
    texts: dict[str, list[str]] = {}
    for line, cells in table.rows:
        try:
            image = plain_number(str(picture_in(table.cell(cells, "image_id"))))
            if not image:
                raise CellError("the image id is empty")
            found = texts.setdefault(image, [])
            found += table.texts(cells, "question")
            if len(found) > MAX_SAMPLES:
                raise CellError(f"image {brief(image)} is past the limit of {MAX_SAMPLES:,} texts")
        except CellError as error:
            raise VqgError(f"{table.path}, row {line}: {error}.") from None
    if not texts:
        raise VqgError(f"{table.path} has no rows.")
    return texts
