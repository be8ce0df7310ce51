"""A caption's tags: five nouns, five verbs and five question words."""

from collections.abc import Sequence

from vqg_models.vocabulary import PAD, Vocabulary

PER_KIND = 5
KINDS = ("NN", "VB", "W")
WIDTH = PER_KIND * len(KINDS)


def encode_tags(tokens: Sequence[str], vocabulary: Vocabulary) -> list[int]:
    from textblob.en import parser  # Pattern's tagger, which needs no download.

    tagged = parser.find_tags(list(tokens))
    groups = (vocabulary.encode(word for word, tag in tagged if tag.startswith(kind)) for kind in KINDS)
    return [number for group in groups for number in (group + [PAD] * PER_KIND)[:PER_KIND]]
