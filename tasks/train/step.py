"""The train stage: one model folder for each model and seed."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from vqg.storage.files import write_json
from vqg.storage.workspace import Workspace
from vqg.tasks.features.step import by_encoder
from vqg.tasks.step import Device, Found, Job, Settings, Step
from vqg_models.errors import VqgError
from vqg_models.generators.recurrent.recipes import CAPTIONER, RECIPES, Recipe
from vqg_models.model_card import read_card, recipe_of
from vqg_models.vision.spec import copy_spec

MODEL = "model"
PLACE = "place"
HISTORY = "history.json"


class TrainSettings(Settings):
    """A setting left null keeps each model's own value."""

    hidden: int | None = Field(None, ge=4, le=4096)
    """H: the size of hidden states and of word embeddings."""
    latent: int | None = Field(None, ge=1, le=1024)
    """M: the size of the VAE's z."""
    dropout: float | None = Field(None, ge=0, lt=1)
    """Dropout on the image's projection, and in the decoders that use any."""
    optimizer: Literal["adam", "rmsprop"] | None = None
    """The optimiser."""
    learning_rate: float | None = Field(None, gt=0)
    """The first learning rate."""
    weight_decay: float | None = Field(None, ge=0)
    """Decoupled weight decay."""
    halve_every: int | None = Field(None, ge=1)
    """The rate is halved after this many epochs, again and again."""
    batch_size: int | None = Field(None, ge=1, le=65536)
    """Sentences in a batch."""
    epochs: int | None = Field(None, ge=1, le=10_000)
    """The most epochs."""
    patience: int | None = Field(None, ge=1)
    """Stop once this many epochs have gained under 0.005 nats a token on validation."""
    max_steps: int | None = Field(None, ge=1)
    """End each epoch after this many batches."""
    precision: Literal["auto", "fp32"] | None = None
    """`auto` multiplies in bfloat16 where the processor or GPU has it."""
    kl_warmup: float | None = Field(None, ge=0)
    """The VAE's KL weight rises from 0 to 1 over this many epochs."""
    free_bits: float | None = Field(None, ge=0)
    """Nats of KL that the VAE is not charged for, shared evenly among z's dimensions."""
    gamma: float | None = Field(None, ge=0)
    """The weight of the triplet loss, in the models that have one."""
    margin: float | None = Field(None, ge=0)
    """The triplet loss's margin."""
    borrows: float | None = Field(None, ge=0, le=1)
    """For `best`: the share of VQG training rows without a photograph that train with similar photographs."""
    init_from: str | None = None
    """Fine-tune this model: a name in the workspace, or a model folder. Its backbone is used."""
    track_samplers: bool = False
    """Score the model's samplers on 50 validation photographs every second epoch, for the report."""

    def recipe(self, name: str, min_count: int | None, parent: Path | None) -> Recipe:
        recipe = RECIPES[name]
        given = self.model_dump(exclude_none=True, exclude={"init_from", "track_samplers"})
        if parent:
            card = read_card(parent)
            if card["name"] != name:
                raise VqgError(f"train.init_from is a {card['name']} model, not {name}. Set models=[{card['name']}].")
            recipe = replace(recipe_of(card), learning_rate=recipe.learning_rate / 2, batch_size=32, min_count=1)
            if fixed := [
                key for key in ("hidden", "latent") if given.get(key, card["recipe"][key]) != card["recipe"][key]
            ]:
                raise VqgError(
                    f"train.{fixed[0]} cannot change in fine-tuning: the model has {card['recipe'][fixed[0]]}."
                )
        # An ablation without the triplet loss stays one, and so on.
        unused = {key for key in ("gamma", "borrows") if not getattr(RECIPES[name], key)}
        unused |= {"margin"} if "gamma" in unused else set()
        unused |= {"latent", "kl_warmup", "free_bits"} if recipe.network != "vae" else set()
        given = {key: value for key, value in given.items() if key not in unused and recipe.network != "none"}
        return replace(recipe, **given, min_count=min_count or recipe.min_count)

    def captioner(self) -> Recipe:
        shared = self.model_dump(exclude_none=True, include={"epochs", "max_steps", "precision"})
        return replace(CAPTIONER, **shared, hidden=min(CAPTIONER.hidden, self.hidden or CAPTIONER.hidden))


class Train(Step):
    stage = "train"

    def __init__(
        self,
        model: str,
        recipe: Recipe,
        seed: int,
        device: Device,
        needs: Mapping[str, Step],
        parent: Path | None = None,
        only_generated: bool = False,
        tracked: tuple[str, ...] = (),
        with_meteor: bool = False,
    ) -> None:
        settings = {
            f"train.{name}": value for name, value in asdict(recipe).items() if name not in ("samplers", "cues")
        }
        settings |= {
            "cues": list(recipe.cues),
            "seed": seed,
            "device": device,
            "vocab.min_count": settings.pop("train.min_count"),
        }
        settings |= {"captions": "generated" if only_generated else "human first"} if recipe.reads_captions else {}
        settings |= {"train.track_samplers": list(tracked), "score.meteor": with_meteor} if tracked else {}
        settings |= needs["exemplars"].settings if "exemplars" in needs else {}
        super().__init__(model + f" seed {seed}" * bool(seed), settings, **needs)
        self.model, self.recipe, self.seed, self.device, self.parent = model, recipe, seed, device, parent
        self.only_generated, self.tracked, self.with_meteor = only_generated, tracked, with_meteor

    def inputs(self, workspace: Workspace, found: Found) -> dict[str, str]:
        inputs = by_encoder(found)
        if self.parent:
            inputs["train.init_from"] = str(workspace.digests.of([self.parent / "weights.safetensors"])[0])
        return inputs

    def build(self, job: Job) -> dict[str, Any]:
        (facts,) = job.spread(self._train, [replace(job, spread=map)])
        return dict(facts)

    def _train(self, job: Job) -> dict[str, Any]:
        import torch

        from vqg.tasks.train import observer as training
        from vqg.tasks.train.data import TrainingData
        from vqg_models.devices import choose_device
        from vqg_models.generators.recurrent.weights import Model

        recipe, data, device = self.recipe, TrainingData(job.found), choose_device(self.device)
        parent = Model.load(self.parent) if self.parent else None
        torch.manual_seed(self.seed)
        writes_captions = self.model == "captioner"
        sources = ["questions", *["unpictured"] * bool(recipe.borrows), *["captions"] * recipe.learns_captions]
        model = training.new_model(self.model, recipe, data, ["captions"] if writes_captions else sources, parent)
        model.seed = self.seed
        if recipe.reads_captions:
            model.captioner = parent.captioner if parent else Model.load(job.found["captioner"] / MODEL)
        sets = (training.caption_sets if writes_captions else training.question_sets)(model, data)
        history, facts = list[dict[str, Any]](), dict[str, Any]()
        if model.network:
            photographs = data.photographs(model, self.only_generated)
            observer = training.Observer(model, data, photographs, list(self.tracked), self.with_meteor)
            checkpoint = job.work / "checkpoint.safetensors"
            history, facts = training.fit(model, sets, photographs, observer, self.seed, device, checkpoint)
        model.save(job.out / MODEL)
        copy_spec(job.found["features"].path, job.out / MODEL)
        if PLACE in job.found:
            (job.out / MODEL / PLACE).mkdir()
            copy_spec(job.found[PLACE].path, job.out / MODEL / PLACE)
        write_json(job.out / HISTORY, history)
        features = job.found["features"].facts
        return facts | {
            "model": self.model,
            "seed": self.seed,
            "words": len(model.vocabulary),
            "sentences": len(sets[0]),
            "features": f"{features['backbone']} {features['layer']} {features['precision']}",
            "synthetic": data.merged.facts["synthetic"],
            "fine_tuned": bool(parent),
        }
