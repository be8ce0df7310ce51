"""The report's photographs: a sample that all systems share, and each one's best and worst cases."""

import base64
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain, zip_longest
from typing import Any

from vqg.storage.parquet import read_rows
from vqg.storage.store import Artifact
from vqg.tasks.generate.scope import Scope
from vqg.tasks.generate.written import QUESTIONS, read_written
from vqg.tasks.merge.library import Library
from vqg.tasks.merge.records import stable_fraction
from vqg.tasks.report.figures import sunburst
from vqg.tasks.report.scores import Row, Scores
from vqg.tasks.score.step import training_questions
from vqg.tasks.tables.catalogue import TableKey
from vqg_models.metrics.evaluation import as_sentence
from vqg_models.question import texts_of
from vqg_models.vision.pictures import PictureError, decode

# These bound the page's size, whatever the run's.
MAX_VIEWS = 100
MAX_PICTURES = 300
MAX_QUESTIONS = 250  # On one card.
THUMBNAIL = 256
EACH = 4
QUESTIONS_SHOWN = 5  # Until a card is opened.


class Gallery:
    def __init__(self, merged: Artifact, library: Library) -> None:
        self.merged, self.library = merged, library
        self.pictures: dict[str, str | None] = {}  # Data URLs by location.
        photographs = read_rows(merged / "images.parquet", ["image_id", "location"])
        self.locations = {row["image_id"]: row["location"] for row in photographs}

    def add_picture(self, location: str) -> None:
        if location in self.pictures:
            return
        try:
            image = decode(self.library.read(location), THUMBNAIL)
            image.thumbnail((THUMBNAIL, THUMBNAIL))
            image.save(file := io.BytesIO(), "JPEG", quality=70)
            self.pictures[location] = "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
        except PictureError:  # The data may have moved since the run.
            self.pictures[location] = None

    def views(
        self, tables: Sequence[Scores], artifacts: dict[str, Artifact]
    ) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """A view of each system on each dataset, best first, and each dataset's sunburst of human questions."""
        by_rank = chain.from_iterable(zip_longest(*(table.systems for table in tables)))
        rows = [row for row in by_rank if row][:MAX_VIEWS]
        references = {key: Scope().references(self.merged, *key) for key in {row.first.table[:2] for row in rows}}
        seen_in = cache(lambda names: training_questions(self.merged, names))
        each = max(1, min(EACH, MAX_PICTURES // max(1, 2 * len(rows))))
        sets, views = _set_names(tables), []
        for row in rows:
            generated = artifacts[row.first.scored.facts["generate"]]
            seen = seen_in(tuple(row.first.scored.facts["seen"] or ["questions"]))
            view = self._view(row, generated, references[row.first.table[:2]], seen, each)
            views.append(view | {"photographs": sets[row.first.table]})
        human = {dataset: sunburst(theirs.values()) for (dataset, _), theirs in sorted(references.items())}
        return views, human

    def _view(
        self, system: Row, generated: Artifact, references: dict[str, list[str]], seen: set[str], each: int
    ) -> dict[str, Any]:
        result = system.first
        key = {"dataset": result.dataset, "split": result.split}
        written = {one.image_id: texts_of(one.questions) for one in read_written(generated, **key)}
        cider = {
            row["image_id"]: row["cider"]
            for row in read_rows(result.scored / "images.parquet", ["image_id", "cider"], control="", **key)
        }
        shuffled = sorted(cider, key=lambda image_id: stable_fraction(image_id, "shown"))
        ranked = sorted(shuffled, key=lambda image_id: -cider[image_id])

        def card(image_id: str) -> dict[str, Any]:
            self.add_picture(self.locations[image_id])
            return listed(written[image_id], seen) | {
                "id": image_id,
                "picture": self.locations[image_id],
                "cider": round(cider[image_id]),
                "human": references[image_id][:QUESTIONS_SHOWN],
            }

        groups = {"sample": shuffled[:EACH], "best": ranked[:each], "worst": ranked[::-1][:each]}
        return {
            "system": system.name,
            "dataset": result.dataset,
            "seed": result.seed if len(system.seeds) > 1 else None,
            "file": f"store/{generated.address}/{QUESTIONS}",
            "groups": {name: list(map(card, image_ids)) for name, image_ids in groups.items()},
            "sunburst": sunburst(map(dict.fromkeys, written.values())),
        }


def _set_names(tables: Sequence[Scores]) -> dict[TableKey, str]:
    """Each table's dataset, or its whole title where a sweep has scored one dataset on several sets of photographs."""
    titles = {table.systems[0].first.table: table.title for table in tables if table.systems}
    uses = Counter(key[0] for key in titles)
    return {key: title if uses[key[0]] > 1 else key[0] for key, title in titles.items()}


def listed(questions: Iterable[str], seen: set[str]) -> dict[str, Any]:
    """One photograph's distinct questions, commonest first, each with whether it is new.

    New questions are seldom the commonest, so the first of them takes the last place on show if none has earned one.
    """
    sentences = {text: as_sentence(text) for text, _ in Counter(questions).most_common()}
    marked = [(text, sentence not in seen) for text, sentence in sentences.items() if sentence]
    first_new = next((place for place, (_, is_new) in enumerate(marked) if is_new), 0)
    if first_new >= QUESTIONS_SHOWN:
        marked.insert(QUESTIONS_SHOWN - 1, marked.pop(first_new))
    return {
        "shown": marked[:QUESTIONS_SHOWN],
        "more": marked[QUESTIONS_SHOWN:MAX_QUESTIONS],
        "left_out": len(marked[MAX_QUESTIONS:]),
    }
