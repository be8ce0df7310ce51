"""The vocab stage: how often each word occurs in the training split."""

from collections import Counter

from pydantic import Field

from vqg.storage.facts import Facts
from vqg.storage.parquet import read_rows, write_rows
from vqg.storage.store import Artifact
from vqg.tasks.step import Job, Settings, Step

WORDS = {"source": str, "word": str, "count": int}
SOURCES = ("questions", "unpictured", "captions")


class VocabSettings(Settings):
    min_count: int | None = Field(None, ge=1)
    """A word seen fewer times is unknown. By default each model's own: 1 for `vae`, 3 for `grnn`, mostly 2."""


class Vocab(Step):
    stage = "vocab"

    def __init__(self, merge: Step) -> None:
        super().__init__("vocab", {}, merge=merge)

    def build(self, job: Job) -> Facts:
        rows = []
        for source in SOURCES:
            texts = read_rows(job.found["merge"] / f"{source}.parquet", ["tokens"], split="train")
            counts = Counter(word for text in texts for word in text["tokens"].split())
            rows += [{"source": source, "word": word, "count": count} for word, count in sorted(counts.items())]
        write_rows(job.out / "words.parquet", WORDS, rows)
        return {}


def word_counts(vocab: Artifact, *sources: str) -> Counter[str]:
    counts = Counter[str]()
    for row in read_rows(vocab / "words.parquet"):
        if row["source"] in sources:
            counts[row["word"]] += row["count"]
    return counts
