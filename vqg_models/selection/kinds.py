"""Whether two names may be for one thing, by WordNet's senses and definitions."""

from functools import cache

from vqg_models.selection.nouns import OTHER, definitions_by_name, subjects_by_name, things_in
from vqg_models.selection.words import ANIMALS, BUILDINGS, MEALS, VEHICLES

HEAD = 6  # A definition names the wider kind within so many words, or not at all.


@cache
def _subjects(name: str) -> frozenset[str]:
    """The lists come first, since WordNet has a cat for a person too. An apple is seldom the tree."""
    listed = {"animal": ANIMALS, "vehicle": VEHICLES, "building": BUILDINGS, "food": MEALS, "person": {"person"}}
    subjects = frozenset([subject for subject, names in listed.items() if name in names] or subjects_by_name()[name])
    return subjects - {"plant"} if "food" in subjects else subjects


@cache
def _kinds(name: str) -> frozenset[str]:
    """The first thing in each of its definitions: a jet is "an airplane powered by…", and a puppy "a young dog"."""
    named = (things_in(("a", *definition.split())) for definition in definitions_by_name().get(name, ()))
    return frozenset([name, *(things[0].name for things in named if things and things[0].start <= HEAD)])


@cache
def is_a(name: str, other: str) -> bool:
    """Whether it is a synonym of the other, or a kind of it up to two steps down: a robin, a songbird, a bird."""
    kinds = {wider for kind in _kinds(name) for wider in _kinds(kind)}
    if other in kinds | _subjects(name):
        return True
    senses = definitions_by_name().get(other, set())
    return any(not senses.isdisjoint(definitions_by_name().get(kind, ())) for kind in _kinds(name))


def shared_subjects(name: str, other: str) -> frozenset[str]:
    """Such as "animal", for a dog and a cat."""
    return (_subjects(name) & _subjects(other)) - {OTHER}


def may_be_one(name: str, other: str) -> bool:
    """A dog and a cat may be rival guesses at one animal. Two foods are not taken so, being often seen together."""
    shared = shared_subjects(name, other)
    if MEALS.isdisjoint([name, other]):
        shared -= {"food"}
    return bool(shared) or is_a(name, other) or is_a(other, name)
