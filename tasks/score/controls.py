"""The controls that every table is read against."""

import random
from collections import Counter
from collections.abc import Iterator
from typing import Any

from vqg.storage.parquet import read_rows
from vqg.tasks.merge.records import style_of
from vqg.tasks.score.step import Entry, Scoring
from vqg.tasks.step import Job
from vqg_models.question import Question


class Controls(Scoring):
    """The commonest training question, a random one, one human against the others, and for a judge all of them."""

    rows_a_table = 4

    def labels(self, job: Job, entry: Entry) -> dict[str, Any]:
        return {"model": entry.control, "sampler": None, "seed": None}

    def entries(self, job: Job, dataset: str, split: str, references: dict[str, list[str]]) -> Iterator[Entry]:
        training = read_rows(job.found["merge"] / "questions.parquet", ["dataset", "tokens"], split="train")
        style = style_of(dataset)
        in_style = [row for row in training if style_of(row["dataset"]) == style]
        questions = [Question(row["tokens"], style) for row in in_style or training]
        ((commonest, _),) = Counter(questions).most_common(1)
        yield Entry(dataset, split, references, [[commonest]] * len(references), "constant")
        drawn = [[random.Random(image_id).choice(questions)] for image_id in references]
        yield Entry(dataset, split, references, drawn, "random")
        shuffled = {
            one: random.Random(one).sample(texts, len(texts)) for one, texts in references.items() if len(texts) > 1
        }
        if len(shuffled) >= self.score.min_images:
            others = {image_id: texts[1:] for image_id, texts in shuffled.items()}
            yield Entry(dataset, split, others, [[Question(texts[0], style)] for texts in shuffled.values()], "human")
        if self.score.judge:
            together = [[Question(text, style) for text in texts] for texts in references.values()]
            yield Entry(dataset, split, references, together, "references")
