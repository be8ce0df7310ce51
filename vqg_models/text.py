"""The one tokenizer, and its inverse."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache

MAX_CHARACTERS = 1000
QUESTION_MARKS = "?？؟፧\u037e"  # The last is Greek's, which is mostly typed as a semicolon.
END_MARKS = QUESTION_MARKS + ".!。！۔।։።။។"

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
    r"</?(?:s|start|end|sos|bos|eos|pad|null|image|end_of_utterance|end_of_turn)>|<\|\w+\|>|\[(?:cls|sep|pad|bos|eos)\]",
    re.I,
)
_UNKNOWN = re.compile(r"<unk>|\[unk\]", re.I)

# Patterns for other scripts. They are slow to compile, so that waits until a text needs them.
_OTHER_PUNCTUATION = f"(?![?.!])[{END_MARKS}،؛、・，：；（）「」『』《》【】]"
_CHINESE_AND_JAPANESE = "々-〇\u3041-\u31ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
# Thai, Lao, Tibetan, Burmese, Khmer, Tai, Balinese, Yi and Javanese put no spaces between words either.
_UNSPACED = f"[{_CHINESE_AND_JAPANESE}\u0e00-\u109f\u1780-\u17ff\u1950-\u1b7f\ua000-\ua4cf\ua980-\ua9df]"
_UNSPACED_LETTER = rf"{_UNSPACED}(?:(?!\w){_UNSPACED})*"  # With the signs that combine with it.
_GREEK = "[Ά-ώ]"
_SCRIPT_OF_MARK = {"？": f"[{_CHINESE_AND_JAPANESE}]", "؟": "[\u0620-\u06d3]", ";": _GREEK}


def without_markers(text: str) -> str:
    """Another system's text without its marks, such as <image> and <end>. Its unknown word stays, as one word."""
    return _UNKNOWN.sub("unk", _MARKER.sub(" ", text))


def has_end_mark(text: str, marks: str = END_MARKS) -> bool:
    """Whether it ends a sentence in its own script. With QUESTION_MARKS, whether it ends a question."""
    text = text.rstrip("\"'”’)）」』» \t\r\n")
    return text.endswith(tuple(marks)) or (text.endswith(";") and bool(re.search(_GREEK, text)))


@cache
def _treebank() -> Callable[[str], list[str]]:
    from nltk.tokenize import NLTKWordTokenizer

    return NLTKWordTokenizer().tokenize


def tokenize(text: str) -> list[str]:
    """NLTK's Treebank tokens in lower case, without punctuation. In a script without spaces, each letter is one."""
    text = text.lower()
    if _PLAIN.fullmatch(text) and not _SPLIT_BY_TREEBANK.search(text):
        return text.rstrip("?").split()  # What NLTK would give for nine questions in ten, twenty times sooner.
    text = unicodedata.normalize("NFC", text).replace("…", "...").translate(_CHARACTERS)
    if not text.isascii():
        text = re.sub(_UNSPACED_LETTER, r" \g<0> ", re.sub(_OTHER_PUNCTUATION, " ", text))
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
    mark = "?"
    if not text.isascii():
        text = re.sub(f"(?<={_UNSPACED}) (?={_UNSPACED})", "", text)
        for own_mark, script in _SCRIPT_OF_MARK.items():
            if 2 * len(re.findall(script, text)) > len(text):  # Most of the text is in this script.
                mark = own_mark
    return text + mark if ended else text


def stutters(tokens: Sequence[object]) -> bool:
    """Whether a word or a phrase is said twice running. A letter is no word: 妈妈 is a mother."""
    return len(set(tokens)) < len(tokens) and any(
        tokens[start : start + size] == tokens[start + size : start + 2 * size]
        and (size > 1 or not re.match(_UNSPACED, str(tokens[start])))
        for size in range(1, len(tokens) // 2 + 1)
        for start in range(len(tokens) - 2 * size + 1)
    )


def is_malformed(text: str, tokens: Sequence[str]) -> bool:
    """No end mark, an unknown word, or a word or phrase said twice running."""
    return not tokens or not has_end_mark(text) or "unk" in tokens or stutters(tokens)
