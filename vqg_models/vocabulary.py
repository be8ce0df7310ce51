"""Words and their numbers."""

from collections.abc import Iterable, Mapping, Sequence

# No token holds a space, so none can be taken for one of these.
SPECIALS = ("< pad >", "< end >", "< unknown >", "< start >", "< natural >", "< literal >", "< caption >")
PAD, END, UNKNOWN, START = range(4)
UNK = "unk"  # The unknown word in a question's text, where it must stay one token.
STYLES = {"natural": 4, "literal": 5, "caption": 6}


class Vocabulary:
    def __init__(self, words: Iterable[str] = ()) -> None:
        self.words = list(dict.fromkeys([*SPECIALS, *words]))
        self.number = {word: number for number, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def extended(self, counts: Mapping[str, int], min_count: int) -> "Vocabulary":
        """These words under their present numbers, then the new ones that are common enough, commonest first."""
        common = sorted((word for word, count in counts.items() if count >= min_count), key=lambda w: (-counts[w], w))
        return Vocabulary([*self.words, *(word for word in common if word != UNK)])

    def encode(self, tokens: Iterable[str]) -> list[int]:
        return [self.number.get(token, UNKNOWN) for token in tokens]

    def decode(self, numbers: Sequence[int]) -> list[str]:
        return [self.words[number] for number in numbers if number >= len(SPECIALS)]
