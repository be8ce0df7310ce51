"""The one tokenizer, and its inverse."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache

MAX_CHARACTERS = 1000

# COCO's evaluation drops these. It names the brackets -LRB-, -RRB-, -LCB- and -RCB-.
PUNCTUATION = frozenset(["''", "'", "``", "`", "(", ")", "{", "}", ".", "?", "!", ",", ":", "-", "--", "...", ";"])

# Typographic quotes become plain ones. A bar is METEOR's field separator, and a backslash is debris in VQG.
_CHARACTERS = str.maketrans("‘’“”–—|\\", "''\"\"--  ")
_PLAIN = re.compile(r"[a-z0-9 ]*\??")
_SPLIT_BY_TREEBANK = re.compile(r"cannot|gimme|gonna|gotta|lemme|wanna")
_CLITIC = re.compile(
    r" (?=(?:'s|'re|'ve|'ll|'d|'m|n't|%)(?: |$))|(?<=[$#]) (?=\d)|(?<=\bgon) (?=na\b)|(?<=\bwan) (?=na\b)"
)
_SPELLED_SPECIALLY = frozenset(["i", "tv", "usa", "uk", "nyc", "na"])
_CAPITALS = re.compile(r"(?<!\S)(?:i|tv|usa|uk|nyc)(?=$|[ '])")
_MARKER = re.compile(
    r"</?(?:s|start|end|sos|bos|eos|pad|null|end_of_utterance|end_of_turn)>|<\|\w+\|>|\[(?:cls|sep|pad|bos|eos)\]", re.I
)
_UNKNOWN = re.compile(r"<unk>|\[unk\]", re.I)


def without_markers(text: str) -> str:
    """Another system's text without its decoder's marks, such as <end>. Its unknown word stays, as one word."""
    return _UNKNOWN.sub("unk", _MARKER.sub(" ", text))


@cache
def _treebank() -> Callable[[str], list[str]]:
    from nltk.tokenize import NLTKWordTokenizer

    return NLTKWordTokenizer().tokenize


def tokenize(text: str) -> list[str]:
    """NLTK's Treebank tokens in lower case, without punctuation."""
    text = text.lower()
    if _PLAIN.fullmatch(text) and not _SPLIT_BY_TREEBANK.search(text):
        return text.rstrip("?").split()  # What NLTK would give for nine questions in ten, twenty times sooner.
    text = unicodedata.normalize("NFC", text).replace("…", "...").translate(_CHARACTERS)
    text = "".join(character if character.isprintable() else " " for character in text)
    return [token for token in _treebank()(text.strip()) if token not in PUNCTUATION]


def render(tokens: Sequence[str], ended: bool = True) -> str:
    """Tokens as a person would write them. A question that the model never ended gets no question mark."""
    text = " ".join(tokens)
    if not (text.replace(" ", "").isalpha() and _SPELLED_SPECIALLY.isdisjoint(tokens)):  # Most need neither pattern.
        text = _CAPITALS.sub(lambda word: word[0].upper(), _CLITIC.sub("", text))
    first = text[:1].upper()
    if first.lower() == text[:1]:  # Not so for ß, whose capital is two letters.
        text = first + text[1:]
    return f"{text}?" if ended else text


def stutters(tokens: Sequence[object]) -> bool:
    """Whether a word or a phrase is said twice running."""
    return len(set(tokens)) < len(tokens) and any(
        tokens[start : start + size] == tokens[start + size : start + 2 * size]
        for size in range(1, len(tokens) // 2 + 1)
        for start in range(len(tokens) - 2 * size + 1)
    )


def is_malformed(text: str, tokens: Sequence[str]) -> bool:
    """No end mark, an unknown word, or a word or phrase said twice running."""
    ended = text.rstrip().rstrip("\"'”’)").endswith(("?", ".", "!"))
    return not tokens or not ended or "unk" in tokens or stutters(tokens)
