"""The train stage: one model folder for each model and seed."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import cast

from vqg.storage.digests import digest_value
from vqg.storage.facts import Facts
from vqg.storage.files import write_json
from vqg.storage.store import Artifact, Identity
from vqg.storage.workspace import Workspace
from vqg.tasks.features.stored import by_encoder
from vqg.tasks.merge.sources import DataSettings
from vqg.tasks.step import Device, Found, Job, Step
from vqg.tasks.train.learned import MODEL, RECORDS, Learned, folder_digest
from vqg_models.generators.training import Fitted, Training
from vqg_models.model_card import read_card, write_card
from vqg_models.photograph import encoder_folder
from vqg_models.question import QUESTION_STYLES
from vqg_models.recipe import Recipe
from vqg_models.vision.spec import EncoderSpec, copy_spec

HISTORY = "history.json"
EPOCHS = "epochs.json"  # In the work folder, for whoever follows the training.


@dataclass(frozen=True)
class Conditions:
    """What a run decides about a training, beside the generator's own settings."""

    data: DataSettings
    device: Device
    seed: int = 0
    parent: Path | None = None  # The model to fine-tune.
    generated_captions: bool = False  # Whether a model that reads captions is kept from people's.
    tracked: tuple[str, ...] = ()
    with_meteor: bool = False
    inherited: Learned | None = None  # What the parent trained on, if that is known.
    weights: Mapping[str, str] = field(default_factory=dict)  # The names of the user's backbone files, by encoder.


class Train(Step):
    stage = "train"

    def __init__(self, recipe: Recipe, conditions: Conditions, needs: Mapping[str, Step]) -> None:
        generator = recipe.generator
        settings = generator.identity("train") | {"seed": conditions.seed, "device": conditions.device}
        settings |= {"kind": recipe.kind} | recipe.judge_identity()
        if "train.min_count" in settings:
            settings["vocab.min_count"] = settings.pop("train.min_count")
        if generator.needs.captions:
            settings["captions"] = "generated" if conditions.generated_captions else "human first"
        if conditions.tracked:
            settings |= {"train.track_samplers": conditions.tracked, "score.meteor": conditions.with_meteor}
        if "exemplars" in needs:
            settings |= needs["exemplars"].settings
        name = f"{recipe.name} seed {conditions.seed}" if conditions.seed else recipe.name
        super().__init__(name, settings, **needs)
        self.recipe, self.model, self.generator, self.conditions = recipe, recipe.name, generator, conditions
        self.files = (conditions.parent,)

    def inputs(self, workspace: Workspace, found: Found) -> dict[str, str]:
        inputs = by_encoder(found)
        if files := self.generator.base_files():
            inputs["train.base"] = digest_value(workspace.digests.of(files))
        if parent := self.conditions.parent:
            inputs["train.init_from"] = folder_digest(workspace, parent)
            if self.conditions.inherited:
                inputs["what its parent trained on"] = self.conditions.inherited.digest
        return inputs

    def build(self, job: Job) -> Facts:
        twin = None if job.forced else self._twin(job)
        if twin is None:
            (facts,) = job.spread(self._train, [replace(job, spread=map)])
            return facts
        for name in twin.files:
            (job.out / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(twin / name, job.out / name)
        write_card(job.out / MODEL, read_card(twin / MODEL) | self.recipe.card())
        return twin.facts | {"model": self.model}

    def _twin(self, job: Job) -> Artifact | None:
        """A model that differs only in its name or its judge has the same weights, which need not be learned twice."""

        def training(identity: Identity) -> object:
            settings = {name: value for name, value in identity.settings.items() if name.partition(".")[0] != "judge"}
            return identity.version, settings, identity.inputs

        store, ours = job.workspace.store, training(self.identity(job.workspace, job.found))
        twins = (one for one in store.all(self.stage) if training(one.identity) == ours)
        return next((one for one in twins if not store.damage(one)), None)

    def _train(self, job: Job) -> Facts:
        from vqg.tasks.train.data import RunData
        from vqg.tasks.train.observer import Observer
        from vqg_models.devices import choose_device

        generator, conditions, folder = self.generator, self.conditions, job.out / MODEL
        hides_captions = generator.needs.captions and conditions.generated_captions
        library = conditions.data.library(job.workspace)
        data = RunData(
            job.found,
            library,
            bound=generator.needs.learns_from,
            human_captions=not hides_captions,
            inherited=conditions.inherited,
        )
        folder.mkdir()
        for part in (one.name for one in self.recipe.parts):
            shutil.copytree(job.found[part] / MODEL, folder / part, ignore=shutil.ignore_patterns(*RECORDS))
        for encoder in generator.needs.encoders:
            copy_spec(job.found[encoder].path, encoder_folder(folder, encoder))
        observer = Observer(
            self.model, generator, data, conditions.tracked, job.work / EPOCHS, with_meteor=conditions.with_meteor
        )
        device = choose_device(conditions.device).type
        training = Training(data, folder, job.work, conditions.seed, device, conditions.parent, observer)
        fitted = generator.fit(training) or Fitted()
        styles = data.styles if generator.learns else QUESTION_STYLES
        write_card(folder, self.recipe.card() | {"seed": conditions.seed, "styles": styles} | fitted.card)
        write_json(job.out / HISTORY, fitted.history)
        if conditions.inherited:  # The parent may be gone by the time that this is asked.
            own = Learned.from_merge(data.merged, unpictured=generator.needs.unpictured)
            (own | conditions.inherited).save(folder)
        encoders = [EncoderSpec.load(job.found[encoder].path) for encoder in generator.needs.encoders]
        return cast("Facts", fitted.facts) | {
            "model": self.model,
            "seed": conditions.seed,
            "features": ", ".join(f"{one.backbone} {one.layer} {one.precision}" for one in encoders),
            "synthetic": data.merged.facts["synthetic"],
            "fine_tuned": conditions.parent is not None,
            "parent": conditions.parent.name if conditions.parent else None,
            "weights": dict(conditions.weights),
            "untrained": not generator.learns,
            "unpictured": generator.needs.unpictured,
        }
