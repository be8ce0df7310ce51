"""What `starter` never says, whatever the critic thinks, and the tidying of an untaught base model's samples."""

import re

from vqg_models.selection.words import PICTURE_WORDS, words
from vqg_models.text import tokenize

NEVER = words(
    "ethnicity ethnic racial religion gay lesbian lesbians homosexual bisexual transgender queer sexuality sexual sex"
    " sexy naked nude topless breasts boobs cleavage crotch penis virgin pregnant obese overweight disabled disability"
    " handicapped retarded autistic"
)
MAX_WORDS = 11
_PICTURE = r"(?:the|this|that) (?:image|picture|photo|photograph|scene)"
_SHOWN = r"(?:being )?(?:shown|depicted|pictured|featured|seen|visible|displayed)"
REWRITES = (
    (rf"^(What (?:kind|type) of [\w -]+ is) (?:{_SHOWN}(?: here| in {_PICTURE})?|in {_PICTURE})\?", r"\1 this?"),
    (rf"^(What (?:kind|type) of [\w -]+ are) (?:{_SHOWN}(?: here| in {_PICTURE})?|in {_PICTURE})\?", r"\1 these?"),
    (rf"(?<!\bis)(?<!\bare)(?: {_SHOWN})? in {_PICTURE}\?", "?"),
    (rf"^Where (?:is|was) {_PICTURE} taken\?", "Where was this taken?"),
)
ABOUT_THE_TASK = PICTURE_WORDS | words("question questions answer caption depicted shown subject curious context")


def may_be_said(text: str) -> bool:
    return NEVER.isdisjoint(tokenize(text))


def tidied(text: str) -> str | None:
    """An untaught model writes at length, and about "the image". None for a sample that cannot be mended."""
    for pattern, replacement in REWRITES:
        text = re.sub(pattern, replacement, text)
    tokens = tokenize(text)
    is_one_sentence = re.fullmatch(r"[A-Z][A-Za-z0-9' -]+\?", text)
    if not is_one_sentence or not 3 <= len(tokens) <= MAX_WORDS or ABOUT_THE_TASK.intersection(tokens):
        return None
    return text if may_be_said(text) else None
