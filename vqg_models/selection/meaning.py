"""What a question asks, apart from its wording and from the things that it asks it of."""

from functools import lru_cache

from vqg_models.selection.kinds import may_be_one
from vqg_models.selection.nouns import things_in
from vqg_models.selection.words import AUXILIARIES, COLOURS, FILLERS, PICTURE_WORDS, QUESTION_WORDS, SYNONYMS
from vqg_models.text import render

Tokens = tuple[str, ...]
# Once one of these is asked for, other words seldom make it another question.
DECISIVE = ("kind", "name", "color", "old", "own", "cost", "weigh", "many")
CATEGORIES = frozenset({"animal", "food", "vehicle", "plant"})
PREPOSITIONS = frozenset({"in", "on", "at", "for", "with", "by"})
NAMED_SINGLY = frozenset({"person", "dog", "cat", "horse"})
POINTERS = frozenset({"this", "that", "these", "those", "it", "they"})
STEM = 5  # Letters that two forms of a word are taken to share.


@lru_cache(maxsize=1 << 16)
def _stem(word: str) -> str:
    return SYNONYMS.get(word, word).removesuffix("ing").removesuffix("ed").removesuffix("s").removesuffix("e")[:STEM]


@lru_cache(maxsize=1 << 16)
def asked(tokens: Tokens) -> frozenset[str]:
    """Equal for "How old is this plane?", "How old is this airplane?" and "What is the age of the pilot?"."""
    naming = {place for thing in things_in(tokens) for place in range(thing.start, thing.end)}
    rest = [SYNONYMS.get(word, word) for place, word in enumerate(tokens) if place not in naming]
    rest = [word for word in rest if word not in FILLERS]
    asks_a_name = tokens[2:5] == ("the", "name", "of") or tokens[-1:] == ("called",)
    if asks_a_name and not named(tokens) & NAMED_SINGLY:
        return frozenset(["kind"])  # As in "What is the name of this insect?".
    for word in rest[:2]:
        if word in DECISIVE:
            return frozenset([word])
    if not rest and tokens[:1] == ("what",) and len(things_in(tokens)) <= 1 and not PREPOSITIONS.intersection(tokens):
        return frozenset(["kind"])  # As in "What bird is this?".
    if rest[:1] == ["where"]:  # Where it is, lives, was found or is from.
        rest = [word for word in rest if word not in ("live", "come", "coming")]
    is_open = bool(tokens) and tokens[0] in QUESTION_WORDS
    return frozenset([*map(_stem, rest), "open" if is_open else "yes or no"])


def named(tokens: Tokens) -> frozenset[str]:
    return frozenset(thing.name for thing in things_in(tokens))


def unnamed(tokens: Tokens, names: frozenset[str]) -> str:
    """The question with "thing" for each of these, apart from people."""
    words = list(tokens)
    for thing in reversed(things_in(tokens)):
        if thing.name in names - {"person"}:
            words[thing.start : thing.end] = ["thing"]
    return render(words)


def repeats(tokens: Tokens, other: Tokens) -> bool:
    """Whether they ask the same of what may be one thing. The price of milk and that of eggs are two questions."""
    if asked(tokens) != asked(other):
        return False
    if asked(tokens) == {"kind"} and not POINTERS.isdisjoint(tokens[-1:] + other[-1:]):
        return True  # "What kind of bird is this?" is a guess at the picture's subject, whatever else is guessed.
    return _are_among(named(tokens), named(other)) or _are_among(named(other), named(tokens))


def _are_among(names: frozenset[str], others: frozenset[str]) -> bool:
    return all(any(may_be_one(name, other) for other in others) for name in names)


@lru_cache(maxsize=1 << 16)
def answers_itself(tokens: Tokens) -> bool:
    """As do "Is this a bird?", "What color is the red car?" and "What kind of animal is the sheep?"."""
    things = things_in(tokens)
    if not things:
        return False
    if tokens[0] in AUXILIARIES and tokens[1] in ("this", "that", "it", "there", "these", "those", "they"):
        return asked(tokens) == {"yes or no"} and "or" not in tokens
    if tokens[-2:] == ("look", "like") and tokens[1] in ("does", "do"):
        return True
    if "color" in tokens[:4]:
        return things[0].start > 0 and tokens[things[0].start - 1] in COLOURS
    if len(things) == 2 and things[0].name in CATEGORIES and things[1].end == len(tokens):
        between = tokens[things[0].end : things[1].start]
        return tokens[0] == "what" and len(between) == 2 and between[0] in ("is", "are")
    return False


def is_vague(tokens: Tokens) -> bool:
    """As are "Where is this?" and "Who took the picture?", which suit any photograph."""
    if things_in(tokens):
        return False
    return len(asked(tokens) - {"open", "yes or no"}) <= 1 or not PICTURE_WORDS.isdisjoint(tokens)
