"""The report's photographs: each system's best and worst cases, a shared sample, and the duplicates found."""

import base64
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from vqg.storage.parquet import read_rows
from vqg.storage.store import Artifact
from vqg.tasks.generate.scope import Scope
from vqg.tasks.generate.system import QUESTIONS
from vqg.tasks.merge.library import Library
from vqg.tasks.merge.records import stable_fraction
from vqg.tasks.report.figures import sunburst
from vqg.tasks.results.catalogue import Result
from vqg.tasks.score.step import training_questions
from vqg_models.text import tokenize
from vqg_models.vision.pictures import PictureError, decode

# These bound the page's size, whatever the run's.
MAX_VIEWS = 100
MAX_PICTURES = 300
MAX_PAIRS = 12
THUMBNAIL = 256
EACH = 4
QUESTIONS_SHOWN = 5


@dataclass
class Gallery:
    merged: Artifact
    library: Library

    def __post_init__(self) -> None:
        self.pictures: dict[str, str | None] = {}  # Data URLs by location.
        self.locations = {
            row["image_id"]: row["location"]
            for row in read_rows(self.merged / "images.parquet", ["image_id", "location"])
        }

    def picture(self, location: str | None) -> str | None:
        if location and location not in self.pictures:
            try:
                image = decode(self.library.read(location), THUMBNAIL)
                image.thumbnail((THUMBNAIL, THUMBNAIL))
                image.save(file := io.BytesIO(), "JPEG", quality=70)
                self.pictures[location] = "data:image/jpeg;base64," + base64.b64encode(file.getvalue()).decode()
            except PictureError:  # The data may have moved since the run.
                self.pictures[location] = None
        return location

    def views(
        self, results: Sequence[Result], artifacts: dict[str, Artifact]
    ) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """A view for each model, sampler and dataset, and each dataset's sunburst of human questions."""
        results = list({(one["model"], one["sampler"], one["dataset"]): one for one in reversed(results)}.values())[
            ::-1
        ][:MAX_VIEWS]
        references = {key: Scope().references(self.merged, *key) for key in {one.table[:2] for one in results}}
        seen = cache(lambda tables: training_questions(self.merged, tables))
        each = max(1, min(EACH, MAX_PICTURES // max(1, 2 * len(results))))
        views = [
            self._view(
                one,
                artifacts[one.scored.facts["generate"]],
                references[one.table[:2]],
                seen(_tables_seen(one, artifacts[one.scored.facts["generate"]])),
                each,
            )
            for one in results
        ]
        human = {dataset: sunburst(_flat(theirs.values())) for (dataset, _), theirs in references.items()}
        return views, human

    def _view(
        self, result: Result, generated: Artifact, references: dict[str, list[str]], seen: set[str], each: int
    ) -> dict[str, Any]:
        key = {"dataset": result["dataset"], "split": result["split"]}
        written = {
            row["image_id"]: row["questions"]
            for row in read_rows(generated / QUESTIONS, ["image_id", "questions"], **key)
        }
        cider = {
            row["image_id"]: row["cider"]
            for row in read_rows(result.scored / "images.parquet", ["image_id", "cider"], control="", **key)
        }
        ranked = sorted(cider, key=lambda image_id: (-cider[image_id], stable_fraction(image_id, "shown")))

        def card(image_id: str) -> dict[str, Any]:
            times = Counter(written[image_id])
            return {
                "id": image_id,
                "picture": self.picture(self.locations[image_id]),
                "cider": round(cider[image_id]),
                "generated": [
                    [text, " ".join(tokenize(text)) not in seen] for text, _ in times.most_common(QUESTIONS_SHOWN)
                ],
                "more": max(0, len(times) - QUESTIONS_SHOWN),
                "human": references[image_id][:QUESTIONS_SHOWN],
            }

        groups = {
            "The same photographs for every model": sorted(
                cider, key=lambda image_id: stable_fraction(image_id, "shown")
            )[:EACH],
            "Best cases": ranked[:each],
            "Worst cases": ranked[::-1][:each],
        }
        return {name: result[name] for name in ("model", "sampler", "dataset")} | {
            "groups": [[title, list(map(card, image_ids))] for title, image_ids in groups.items()],
            "sunburst": sunburst(_flat(map(dict.fromkeys, written.values()))),
        }

    def duplicates(self) -> list[dict[str, Any]]:
        """Pairs from the audit in which both photographs are at hand, the least obvious first."""
        rows = [
            row for check in ("phash", "bytes", "url") for row in read_rows(self.merged / "audit.parquet", check=check)
        ]
        pairs = [row for row in rows if row["location"] and row["kept_location"]][:MAX_PAIRS]
        return [
            row | {"pictures": [self.picture(row["location"]), self.picture(row["kept_location"])]} for row in pairs
        ]


def _flat(groups: Iterable[Iterable[str]]) -> Counter[str]:
    return Counter(text for group in groups for text in group)


def _tables_seen(result: Result, generated: Artifact) -> tuple[str, ...]:
    if "system" in generated.facts:
        return tuple(generated.facts["system"]["seen"] or ["questions"])
    return ("questions", "unpictured") if result.settings["train.borrows"] else ("questions",)  # Format 1.
