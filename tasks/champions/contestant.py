"""A model's one question for each photograph, as `ask -n 1` writes it. None is written twice."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from vqg.storage.digests import digest_value
from vqg.storage.memo import Memo
from vqg.storage.parquet import read_rows
from vqg.storage.store import Artifact
from vqg.tasks.champions.data import version_of
from vqg.tasks.features.stored import FILE, StoredPhotographs
from vqg.tasks.generate.step import writing_settings
from vqg.tasks.generate.written import read_written
from vqg.tasks.merge.library import Library
from vqg.tasks.merge.records import style_of
from vqg.tasks.progress import progress
from vqg.tasks.score.step import ScoreSettings
from vqg.tasks.train.learned import MODEL
from vqg_models.chat.chat import BadReply
from vqg_models.chat.part import used_in
from vqg_models.photograph import FEATURES, encoder_folder
from vqg_models.question import texts_of
from vqg_models.recipe import stored_recipe
from vqg_models.request import Request
from vqg_models.runtime import Runtime
from vqg_models.samplers import parse_sampler
from vqg_models.streams import chunks
from vqg_models.vision.reading import READING_VERSION
from vqg_models.vision.spec import EncoderSpec

Row = dict[str, Any]  # Of images.parquet.
AT_ONCE = 64


@dataclass(frozen=True)
class Validation:
    """What a run gives its challenges to be judged on."""

    merged: Artifact
    features: Sequence[Artifact]
    library: Library
    score: ScoreSettings
    runtime: Callable[[], Runtime]
    used: Counter[str]  # Chat models' requests and tokens are added to it.


class Contestant:
    def __init__(self, trained: Artifact, validation: Validation) -> None:
        self.trained, self.validation, self.folder = trained, validation, trained / MODEL
        self.workspace = validation.library.workspace
        recipe = stored_recipe(self.folder)
        self.generator, own = recipe.generator, parse_sampler(recipe.generator.samplers[0])
        self.sampler = own if own.count == 1 else parse_sampler("consensus")
        self.settings = json.loads(json.dumps(writing_settings(recipe, self.sampler, judged=True)))
        self.memo = Memo(self.workspace.cache / "challenges.sqlite")
        self.prefix = digest_value([trained.digest, self.sampler.name, self.settings, READING_VERSION])[:20]

    @property
    def is_slow(self) -> bool:
        return self.generator.is_slow

    def key(self, row: Row) -> str:
        return f"{self.prefix}:{style_of(row['dataset'])}:{row['sha256']}"

    def known(self, rows: Sequence[Row]) -> dict[str, list[str]]:
        """By key, the questions that a run or an earlier challenge wrote."""
        remembered = self.memo.get(map(self.key, rows))
        return {key: json.loads(texts) for key, texts in remembered.items()} | self._generated

    def questions(self, rows: Sequence[Row]) -> list[list[str]]:
        known = self.known(rows)
        if missing := [row for row in rows if self.key(row) not in known]:
            self._write(missing)
            known = self.known(rows)
        return [known.get(self.key(row), []) for row in rows]  # A failed reply is silence, but is not remembered.

    @cached_property
    def _generated(self) -> dict[str, list[str]]:
        store = self.workspace.store
        merged = store.with_digest("merge", version_of(self.trained))
        if merged is None:
            return {}
        photographs = read_rows(merged / "images.parquet", ["image_id", "sha256"])
        digests = {row["image_id"]: {"sha256": row["sha256"]} for row in photographs}
        return {
            self.key({"dataset": one.dataset} | digests[one.image_id]): texts_of(one.questions)
            for generated in store.all("generate")
            if self._is_own(generated) and not store.damage(generated)
            for one in read_written(generated, split="val")
            if one.captions != "human"  # A new photograph has none.
            and one.image_id not in generated.facts.get("failed", {})
        }

    def _is_own(self, generated: Artifact) -> bool:
        identity = generated.identity
        return (
            identity.inputs.get("train") == self.trained.digest
            and version_of(generated) == version_of(self.trained)
            and generated.facts.get("system", {}).get("sampler") == self.sampler.name
            and self.settings.items() <= identity.settings.items()
        )

    def _write(self, rows: list[Row]) -> None:
        from vqg_models.questioner import Questioner

        runtime = self.validation.runtime()
        questioner = Questioner(
            self.folder, runtime.own_graphs, runtime.device, servers=runtime.servers, replies=runtime.replies
        )
        stored, featured = self._stored_features(rows)
        groups: dict[tuple[str, bool], list[Row]] = {}
        for row in rows:
            groups.setdefault((style_of(row["dataset"]), row["sha256"] in featured), []).append(row)
        with progress(f"Judging {self.trained.identity.name}", len(rows)) as advance:
            for (style, has_features), group in groups.items():
                request = Request(self.sampler, style, questioner.model.seed)
                for chunk in chunks(group, AT_ONCE):
                    if has_features:
                        written = list(questioner.model.stream(stored.photographs(chunk), request))
                    else:
                        files = (self.validation.library.source(row["location"], row["sha256"]) for row in chunk)
                        replies = questioner.stream(files, request)
                        written = [BadReply(one.error) if one.failed else one.questions for one in replies]
                    asked = zip(map(self.key, chunk), written, strict=True)
                    self.memo.put({key: json.dumps(texts_of(own)) for key, own in asked if isinstance(own, list)})
                    advance(len(chunk))
        self.validation.used.update(used_in(questioner.runtime))

    def _stored_features(self, rows: list[Row]) -> tuple[StoredPhotographs, set[str]]:
        """The run's features, and the photographs for which they are all that this model takes."""
        from vqg.storage.feature_files import FeatureFile

        files, featured = {}, {row["sha256"] for row in rows}
        for encoder, array in (FEATURES[name] for name in self.generator.needs.features):
            spec = EncoderSpec.load(encoder_folder(self.folder, encoder))
            alike = [one / FILE for one in self.validation.features if EncoderSpec.load(one.path) == spec]
            file = FeatureFile(alike[0]) if alike else None
            if file is None or array not in file.shapes:
                return StoredPhotographs(self.validation.library, {}), set()
            files[encoder] = alike[0]
            featured.intersection_update(file.row)
        return StoredPhotographs(self.validation.library, files), featured
