"""The questions in a chat model's reply, however it has laid them out."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from vqg_models.chat.attempts import plain
from vqg_models.chat.chat import BadReply
from vqg_models.selection.words import AUXILIARIES, QUESTION_WORDS
from vqg_models.text import QUESTION_MARKS, has_end_mark, without_markers

LONGEST = 300  # Characters of a question.
QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’", "„": "“", "«": "»", "「": "」", "(": ")", "[": "]"}

_STRING = re.compile(r'"(?:[^"\\\n]|\\.)*"')
_MARKUP = re.compile(r"[*`]|(?<!\w)_+|_+(?!\w)|</?\w+ ?/?>")
_NUMBER = (
    r"(?:\d{1,3}[.:](?!\d)|[(（\[]?\d{1,3}[)）\]、．]|\d{1,3} [-–—|]|[A-Za-z][.)] |[一二三四五六七八九十]+、|[①-⑳])"
)
_LIST_MARK = re.compile(rf"^[\s#>|]*(?:{_NUMBER}|[-+*] |[•·・–—])\s*")
_ORNAMENT = re.compile("^[\\s#>|\u2600-\u27bf\U0001f000-\U0001faff\ufe0f]+")
_LABEL = re.compile(r"^(?P<first>\w+)[^:：\"“]{0,80}(?:: |：)(?![a-z])")
# After a question's mark, unless a quotation goes on. And after a statement, unless that ends in "Mrs." or "St.".
_BREAK = re.compile(
    rf"(?:(?<=[{QUESTION_MARKS}])|(?<=[{QUESTION_MARKS}][\"”’')\]»]))\s+(?![a-z»])|(?<=[？。！])(?![」』”）])"
    r"|(?<=[a-z]{3}[.!])\s+(?=[A-Z])|(?<=[Ά-ώ];)\s+"
)
_UNMARKED_QUESTION = re.compile("か。$|՞")  # Japanese may end one with a full stop, and Armenian marks a word in it.
_TO_THE_USER = re.compile(
    r"\b(?:these|more|other|some|any|\d+) questions\b|^(?:would|do) you (?:like|want|need) (?:me|more|any)\b"
    r"|^(?:how|what else) can i (?:help|assist)\b|\banything else (?:i can|you(?:'d| would) like)\b",
    re.I,
)


def read_questions(reply: str) -> list[str]:
    """In its own order. Where it has a list of questions, what stands around the list is mere talk."""
    lines = _lines(reply)
    listed = [text for line in lines if _LIST_MARK.match(line.replace("**", "")) for text in _questions_in(line)]
    questions = listed or [text for line in lines for text in _questions_in(line) if not _TO_THE_USER.search(text)]
    if not questions:
        raise BadReply("the model's reply holds no question")
    return list(dict.fromkeys(questions))


def _lines(reply: str) -> list[str]:
    """In JSON, each string is a line. Its escapes may hide control characters."""
    if not re.search(r'^\s*(?:```\w*\s*)?[\[{][\s\[{]*"', reply, re.M):
        return reply.splitlines()
    lines = []
    for string in _STRING.findall(reply):
        with suppress(ValueError):
            lines += plain(json.loads(string, strict=False)).splitlines()
    return lines


def _questions_in(line: str) -> Iterator[str]:
    bare = " ".join(_MARKUP.sub("", without_markers(line)).split())
    for sentence in _BREAK.split(_LIST_MARK.sub("", bare)):
        text = _unquoted(_unlabelled(_ORNAMENT.sub("", _LIST_MARK.sub("", sentence))))
        is_question = has_end_mark(text, QUESTION_MARKS) or _UNMARKED_QUESTION.search(text)
        if is_question and len(text) <= LONGEST and sum(map(str.isalpha, text)) > 1:
            yield text


def _unlabelled(text: str) -> str:
    """Without "Question 2:" or "About the dog:". A question's own colon stays."""
    label = _LABEL.match(text)
    if label is None or label["first"].lower() in QUESTION_WORDS | AUXILIARIES:
        return text
    return _LIST_MARK.sub("", text[label.end() :])


def _unquoted(text: str) -> str:
    """A pair of quotes may have been split, between two sentences."""
    text = text.strip(" ,")
    closing = QUOTES.get(text[:1])
    if closing and closing not in re.sub(r"(?<=\w)['’](?=\w)", "", text[1:-1]):
        return text[1:].removesuffix(closing).strip()
    if text.endswith('"') and text.count('"') == 1:
        return text[:-1]
    return text
