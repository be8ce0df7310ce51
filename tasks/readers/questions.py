"""Files of questions to score: a system's candidates, or the references that people wrote."""

import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from vqg.tasks.readers.cells import CellError, brief, cell_text
from vqg.tasks.readers.columns import CAPTION_HEADER, FILE_HEADERS, ID_HEADER, QUESTION_HEADER, STYLE, Role, quoted
from vqg.tasks.readers.tables import Table, picture_in, read_table
from vqg_models.errors import VqgError
from vqg_models.question import LITERAL, NATURAL, Question
from vqg_models.samplers import MAX_SAMPLES
from vqg_models.text import QUESTION_MARKS

log = logging.getLogger(__name__)

_OF_TEXT = "(?:questions?|captions?|texts?|s)?"
_PREDICTED = f"(?:model)?(?:pred|predicted|prediction|gen|generated|generation|candidate|hyp|hypothes[ie]s){_OF_TEXT}"
_GOLD = f"(?:ref|reference|gold|gt|groundtruth|true|human){_OF_TEXT}"
_PLAIN = (QUESTION_HEADER, CAPTION_HEADER, "texts?")

# A column named `id` often numbers the rows, so it comes last.
IMAGE = Role("image_id", (ID_HEADER, *FILE_HEADERS, "id"), required=True, setting="--image-column")
_CERTAIN = Role("question", (_PREDICTED, "(?:model)?outputs?"), required=True, is_text=True)
CANDIDATE = replace(_CERTAIN, patterns=(*_CERTAIN.patterns, *_PLAIN), setting="--candidate-column")
REFERENCE = replace(_CERTAIN, patterns=(_GOLD, *_PLAIN), setting="--reference-column")


def read_questions(path: Path, encoding: str | None = None) -> dict[str, list[Question]]:
    """A system's questions, by the names that its file gives the images."""
    table = read_table(path, [IMAGE, CANDIDATE, STYLE], encoding)
    log.info("%s", table.describe())
    refuse_rivals(table)
    return questions_by_image(table)


def _asks(text: str) -> bool:
    return any(mark in text for mark in QUESTION_MARKS) and "://" not in text


def refuse_rivals(table: Table, is_rival: Callable[[str], object] = _asks) -> None:
    """Beside a column of questions under some model's name, one named `question` may well be the references."""
    if _CERTAIN.matches(table.header) or {"rank", "question_id"} <= set(table.header):
        return
    for place in table.unused:
        texts = table.sample(place)
        is_gold = replace(REFERENCE, patterns=(_GOLD,)).matches([table.header[place]])
        if not is_gold and 2 * len(list(filter(is_rival, texts))) > len(texts):
            raise VqgError(
                f"{table.path} may have the system's questions in {quoted(table.names('question'))} or in "
                f"{quoted([table.header[place]])}. Give that column the header 'prediction', or name it with "
                "`vqg score --candidate-column`."
            )


def questions_by_image(table: Table) -> dict[str, list[Question]]:
    """An image whose text is empty is listed with none."""
    questions: dict[str, list[Question]] = {}
    for line, cells in table.rows:
        try:
            image = str(picture_in(table.cell(cells, "image_id")))
            if not image:
                raise CellError("the image id is empty")
            style = LITERAL if cell_text(table.cell(cells, "style")).lower() == LITERAL else NATURAL
            found = questions.setdefault(image, [])
            found += [Question(text, style) for text in table.texts(cells, "question")]
            if len(found) > MAX_SAMPLES:
                raise CellError(f"image {brief(image)} is past the limit of {MAX_SAMPLES:,} texts")
        except CellError as error:
            raise VqgError(f"{table.path}, row {line}: {error}.") from None
    if not questions:
        raise VqgError(f"{table.path} has no rows.")
    return questions
