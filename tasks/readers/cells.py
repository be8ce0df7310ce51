"""The text in a table's cell, and the ways in which people put several texts into one."""

import ast
import json
import re
from typing import Any

from vqg_models.text import QUESTION_MARKS, has_end_mark, without_markers

SEPARATOR = "---"  # VQG's.
TEXT_FIELDS = ("question", "questions", "text", "caption", "captions")

_ONE_PLAIN_TEXT = re.compile(r"\w[\w ,.'?!]*")
_STRING = r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')"""
# Python and JSON put commas between the strings. NumPy puts none, and Python would read those as one string.
_PRINTED_STRINGS = re.compile(rf"[\[({{]\s*(?:{_STRING}[\s,]*)*[\])}}]", re.S)
_PRINTED_START = re.compile(r"""\[\s*["'{\[]|\{\s*["']""")
_UNQUOTED_LIST = re.compile(r"\[[^\[\]]*[?,][^\[\]]*\]")
_BULLET = re.compile(r"(?:[-*•]|Q?\d{1,3}[.):])\s+")
_AFTER_A_QUESTION = re.compile(rf"(?<=[{QUESTION_MARKS}])\s*[|;；؛]")
_TERMINAL_CODE = re.compile(r"\x1b\[[\d;]*m|[\0-\x08\x0e-\x1b]")  # A colour, or a control character that is no space.
_SPREADSHEET_ERROR = re.compile(r"#(?:N/A|REF!|VALUE!|NAME\?|DIV/0!|NULL!|NUM!|SPILL!)")


class CellError(ValueError):
    """A cell cannot be read. The reader that catches this adds the file and the row."""


def brief(value: object, limit: int = 80) -> str:
    """A value on one line, short enough for a message."""
    text = " ".join(str(value)[: 4 * limit].split())
    if len(text) > limit:
        return text[:limit] + "…"
    return text


def is_empty(value: Any) -> bool:
    return value is None or value == "" or value != value  # NaN is pandas's empty cell.


def cell_text(value: Any) -> str:
    """A cell as one line of text. A whole number that a spreadsheet made 42.0 is 42."""
    if is_empty(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return " ".join(str(value).split())


def cell_texts(value: Any, *, prose: bool = False) -> list[str]:
    """The texts in a cell that holds one or several. Those of `prose` need not be questions."""
    if is_empty(value):
        return []
    if isinstance(value, str) and _ONE_PLAIN_TEXT.fullmatch(value):  # Nearly every cell, and much sooner.
        return [" ".join(value.split())]
    if isinstance(value, list | tuple):
        return [text for item in value for text in cell_texts(item, prose=prose)]
    if isinstance(value, dict):
        return cell_texts(_text_field(value), prose=prose)
    if not isinstance(value, str | int | float):
        raise CellError(f"expected text, not {type(value).__name__}")
    text = without_markers(_TERMINAL_CODE.sub("", str(value))).strip()
    if _SPREADSHEET_ERROR.fullmatch(text):
        raise CellError(f"the cell holds the spreadsheet error {text}")
    listed = _printed_list(text)
    if listed is not None:
        return cell_texts(listed, prose=prose)
    items = [item for part in text.split(SEPARATOR) for item in _items(part, prose=prose)]
    parts = [cell_text(part) for item in items for part in _AFTER_A_QUESTION.split(item)]
    return [part for part in parts if part]


def _text_field(record: dict[Any, Any]) -> Any:
    fields = {str(name).lower(): value for name, value in record.items()}
    for name in TEXT_FIELDS:
        if name in fields:
            return fields[name]
    raise CellError(f"expected an object with a field 'question' or 'text', not one with {brief(', '.join(fields))}")


def _printed_list(text: str) -> Any:
    """What a program printed into the cell, or None if the cell is plain text."""
    try:
        if _PRINTED_STRINGS.fullmatch(text):
            return [_literal(string) for string in re.findall(_STRING, text, re.S)]
        if _PRINTED_START.match(text):
            return _literal(text)
    except (ValueError, SyntaxError, TypeError, RecursionError):
        raise CellError(f"{brief(text)} starts as a list, but is cut off or wrongly quoted") from None
    if _UNQUOTED_LIST.fullmatch(text):
        raise CellError(f"{brief(text)} is a list without quotes. Put {SEPARATOR} between its texts")
    return None


def _literal(text: str) -> Any:
    try:
        return json.loads(text, strict=False)
    except ValueError:
        return ast.literal_eval(text)


def _items(text: str, *, prose: bool) -> list[str]:
    """A line is an item of its own if it has a bullet or follows an end mark. Other lines were only wrapped."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if len(lines) < 2:
        return lines
    if all(map(_BULLET.match, lines)):
        return [_BULLET.sub("", line, count=1) for line in lines]
    items = [lines[0]]
    for line in lines[1:]:
        if has_end_mark(items[-1]):
            items.append(line)
        else:
            items[-1] += f" {line}"
    if not prose and (any(map(_BULLET.match, lines)) or not all(has_end_mark(one, QUESTION_MARKS) for one in items)):
        raise CellError(
            f"the lines of '{brief(text)}' may be one question or several, or hold more than questions. "
            "Keep only the questions, and end each with a question mark"
        )
    return items
