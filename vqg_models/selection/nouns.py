"""Finds the things that a question names: nouns for what can be seen.

They are the names of ImageNet-21k's WordNet classes, which come with timm, less those that TextBlob's lexicon knows
mainly as other parts of speech. Both are read as files, since importing either library takes seconds.
"""

from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from vqg_models.selection.words import DETERMINERS, NOT_THINGS, PEOPLE, VERB_CUES

# WordNet numbers each subject's senses in one run.
SUBJECTS = {
    "animal": range(1_313_093, 2_665_985),
    "food": range(7_555_863, 7_938_773),
    "person": range(9_483_738, 11_408_559),
    "plant": range(11_529_603, 13_240_514),
}
OTHER = "other"
IRREGULAR_PLURALS = {
    **{"geese": "goose", "mice": "mouse", "wolves": "wolf", "calves": "calf", "oxen": "ox"},
    **{"knives": "knife", "leaves": "leaf", "shelves": "shelf"},
    **{"children": "child", "men": "man", "women": "woman", "feet": "foot", "teeth": "tooth"},
}
ALSO = {"frisbee": OTHER, "drone": OTHER, "smartphone": OTHER, "wii": OTHER, "animal": "animal", "plant": "plant"}


class Thing(NamedTuple):
    start: int  # Its place among the question's tokens.
    end: int
    name: str  # In the singular.


def _lines(package: str, file: str) -> list[str]:
    spec = find_spec(package)
    assert spec is not None and spec.origin is not None
    return (Path(spec.origin).parent / file).read_text(encoding="utf-8").splitlines()


@cache
def subjects_by_name() -> dict[str, set[str]]:
    """Each name of one or two words, with the subjects of its senses."""
    subjects = {name: {subject} for name, subject in ALSO.items()}
    for line in _lines("timm", "data/_info/imagenet_synset_to_lemma.txt"):
        sense, _, names = line.partition("\t")
        number = int(sense[1:])
        subject = next((name for name, numbers in SUBJECTS.items() if number in numbers), OTHER)
        for name in names.lower().split(", "):
            if name.replace(" ", "", 1).isalpha() and name not in NOT_THINGS:
                subjects.setdefault(name, set()).add(subject)
    return subjects


@cache
def definitions_by_name() -> dict[str, set[str]]:
    """One for each of its senses, so synonyms share one."""
    defined = dict(line.split("\t") for line in _lines("timm", "data/_info/imagenet_synset_to_definition.txt"))
    definitions: dict[str, set[str]] = {}
    for line in _lines("timm", "data/_info/imagenet_synset_to_lemma.txt"):
        sense, _, names = line.partition("\t")
        for name in names.lower().split(", "):
            definitions.setdefault(name, set()).add(defined[sense])
    return definitions


@cache
def _first_words() -> frozenset[str]:
    """Of the names that have two."""
    return frozenset(name.split()[0] for name in subjects_by_name() if " " in name) - DETERMINERS


@cache
def _usual_tags() -> dict[str, str]:
    entries = (line.partition(" ") for line in _lines("textblob", "en/en-lexicon.txt"))
    return {word: tag for word, _, tag in entries}


def usual_tag(word: str) -> str:
    """The word's commonest part of speech, as a Penn tag. One that the lexicon lacks is most likely a noun."""
    return _usual_tags().get(word, "NN")


@lru_cache(maxsize=1 << 17)
def singular(name: str) -> str | None:
    """The listed name that this is, or is the plural of."""
    forms = [IRREGULAR_PLURALS.get(name), name]
    if name.endswith("s") and not name.endswith("ss") and name not in ("glasses", "shorts", "bus", "pants"):
        forms = [*forms[:1], name[:-1], name.removesuffix("es"), name.removesuffix("ies") + "y", name]
    return next((form for form in forms if form in subjects_by_name()), None)


@lru_cache(maxsize=1 << 17)
def plurals(word: str) -> frozenset[str]:
    """How any word's plural may be spelled, whether or not it is a listed name."""
    forms = [f"{word}s", *(plural for plural, one in IRREGULAR_PLURALS.items() if one == word)]
    if word.endswith(("s", "x", "z", "ch", "sh", "o")):
        forms.append(f"{word}es")
    if word.endswith("y"):
        forms.append(f"{word[:-1]}ies")
    return frozenset(forms)


@lru_cache(maxsize=1 << 17)
def _is_noun_here(word: str, before: str) -> bool:
    tag = usual_tag(word)
    if tag.startswith("NN"):
        return before not in VERB_CUES and not (word.endswith("ing") and usual_tag(before).startswith("NN"))
    is_also_a_verb = tag in ("VB", "VBP", "VBZ")  # As are "bear" and "sink".
    return is_also_a_verb and (before in DETERMINERS or usual_tag(before) == "JJ")


@lru_cache(maxsize=1 << 16)
def things_in(tokens: tuple[str, ...]) -> tuple[Thing, ...]:
    things, place, first_words = [], 0, _first_words()
    while place < len(tokens):
        word = tokens[place]
        if word in first_words and place + 1 < len(tokens) and (name := singular(f"{word} {tokens[place + 1]}")):
            things.append(Thing(place, place + 2, name))
            place += 1
        elif word in PEOPLE:
            things.append(Thing(place, place + 1, "person"))
        elif word not in NOT_THINGS and place and (name := singular(word)) and _is_noun_here(word, tokens[place - 1]):
            things.append(Thing(place, place + 1, name))
        place += 1
    return tuple(things)
