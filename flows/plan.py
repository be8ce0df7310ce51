"""The pipeline as a list of steps. Needs neither Prefect nor PyTorch."""

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from vqg.flows.config import Config
from vqg.flows.definitions import with_members
from vqg.storage.workspace import Workspace
from vqg.tasks.champions.choosing import find_parent
from vqg.tasks.exemplars import Exemplars
from vqg.tasks.features.calibration import Calibration
from vqg.tasks.features.embeddings import Embeddings
from vqg.tasks.features.settings import FeatureSettings
from vqg.tasks.features.step import Features
from vqg.tasks.fetch.step import fetch_step
from vqg.tasks.generate.outside import Outside
from vqg.tasks.generate.scope import Scope
from vqg.tasks.generate.step import Generate
from vqg.tasks.generate.system import System
from vqg.tasks.merge.step import Merge
from vqg.tasks.older_formats.champions import learned_in
from vqg.tasks.report.step import Report
from vqg.tasks.score.controls import Controls
from vqg.tasks.score.step import Score, Scoring
from vqg.tasks.step import STAGES, Step, with_needs
from vqg.tasks.train.learned import Learned
from vqg.tasks.train.step import Conditions, Train
from vqg.tasks.vocab import Vocab
from vqg_models.errors import VqgError
from vqg_models.generators.generator import Generator
from vqg_models.generators.pool import Pool
from vqg_models.model_card import CARD
from vqg_models.photograph import encoder_folder
from vqg_models.recipe import Recipe, stored_recipe
from vqg_models.samplers import Sampler, parse_sampler

log = logging.getLogger(__name__)


def plan(config: Config, workspace: Workspace) -> list[Step]:
    """Every step of a run, each after those that it needs. One that no generator needs is left out."""
    return with_report(config, scorings(config, workspace))


def with_report(config: Config, scores: list[Scoring]) -> list[Step]:
    report = Report(config.name, config.data, scores)
    return in_order(with_needs(report))


def in_order(steps: Iterable[Step]) -> list[Step]:
    return sorted(dict.fromkeys(steps), key=lambda step: STAGES.index(step.stage))


def scorings(config: Config, workspace: Workspace) -> list[Scoring]:
    """The steps of the score stage, which lead to all that come before."""
    parent = find_parent(workspace, config.train.init_from) if config.train.init_from else None
    recipes = {name: config.definitions.recipe(name, _own_parent(name, parent)) for name in config.models}
    generators = {name: recipe.generator for name, recipe in recipes.items()}
    with_parts = [one.generator for recipe in recipes.values() for one in with_members(recipe)]
    if not (parent or config.place.weights) and any("place" in one.needs.features for one in with_parts):
        raise VqgError("place-joint needs a second backbone. Name it with place.backbone=NAME and place.weights=FILE.")
    reads_captions = any(generator.needs.captions for generator in generators.values())
    inherited = _inherited(parent, workspace) if parent else None
    splits = tuple(sorted(set(config.generate.splits)))
    scope = Scope(splits, config.captions if reads_captions else None, config.generate.max_photographs, inherited)

    merge = Merge(config.data, fetch_step(config.fetch, config.data))
    inputs = _inputs(config, with_parts, scope, merge, parent)
    trainings = _Trainings(config, inputs, inherited)
    systems: list[System] = []
    for name, samplers in _samplers(config, generators).items():
        for seed in dict.fromkeys(config.seeds):
            train = trainings.of(recipes[name], seed, _own_parent(name, parent))
            systems += _generates(train, samplers, scope, config)
    systems += [Outside(name, file, scope, merge) for name, file in config.systems.items()]
    scores = [Score(system, config.score, scope, merge) for system in systems]
    return [*scores, Controls("controls", config.score, scope, merge)]


def _inherited(parent: Path, workspace: Workspace) -> Learned | None:
    if not stored_recipe(parent).generator.learns:
        return None
    learned = learned_in(parent, workspace)
    if learned is None:
        log.warning(
            "%s does not record what it trained on, so scores are too high if that includes this data's validation or "
            "test photographs. Export it again from its workspace, which adds the record.",
            parent,
        )
    return learned


def _own_parent(name: str, parent: Path | None) -> Path | None:
    """A model that is a part of the one to fine-tune starts from that part."""
    if parent and (parent / name / CARD).exists():
        return parent / name
    return parent


def _inputs(
    config: Config, generators: list[Generator], scope: Scope, merge: Merge, parent: Path | None
) -> dict[str, Step]:
    """What generators may need, by role."""

    def backbone(name: str, settings: FeatureSettings, *, grid: bool = False) -> Features:
        like = encoder_folder(parent, name) if parent else None
        calibration = Calibration(name, settings, merge, config.device, like)
        return Features(name, settings, merge, config.device, calibration, grid=grid)

    features = backbone("features", config.features, grid=any("grid" in one.needs.features for one in generators))
    inputs: dict[str, Step] = {
        "merge": merge,
        "features": features,
        "place": backbone("place", config.place),
        "vocab": Vocab(merge),
        "exemplars": Exemplars(config.exemplars, features),
    }
    if seeing := [generator for generator in generators if "embeddings" in generator.needs.features]:
        inputs["embeddings"] = Embeddings(seeing, scope, merge, config.device)
    return inputs


class _Trainings:
    """Makes each training once, however many models it is a part of."""

    def __init__(self, config: Config, inputs: dict[str, Step], inherited: Learned | None) -> None:
        self.config, self.inputs, self.inherited = config, inputs, inherited
        self.made: list[Train] = []

    def of(self, recipe: Recipe, seed: int, parent: Path | None) -> Train:
        namesakes = [one for one in self.made if (one.recipe.name, one.conditions.seed) == (recipe.name, seed)]
        if same := [one for one in namesakes if one.recipe == recipe]:
            return same[0]
        if isinstance(recipe.generator, Pool):
            parts = {one.name: self.of(one, seed, parent and parent / one.name) for one in recipe.parts}
        else:  # A mere helper serves every seed.
            parts = {one.name: self.of(one, 0, None) for one in recipe.parts}
        train = Train(recipe, self._conditions(recipe, seed, parent), self._needed(recipe.generator) | parts)
        if namesakes:  # The helpers of two models whose sizes differ.
            train.variant = str(len(namesakes) + 1)
        self.made.append(train)
        return train

    def _conditions(self, recipe: Recipe, seed: int, parent: Path | None) -> Conditions:
        config = self.config
        files = {"features": config.features.weights, "place": config.place.weights}
        conditions = Conditions(
            config.data,
            config.device,
            seed,
            parent,
            generated_captions=config.captions == "generated",
            inherited=self.inherited,
            weights={encoder: file.name for encoder, file in files.items() if file},
        )
        if config.train.track_samplers and recipe.name in config.models:
            return replace(conditions, tracked=recipe.generator.samplers, with_meteor=config.score.with_meteor)
        return conditions

    def _needed(self, generator: Generator) -> dict[str, Step]:
        roles = ["merge", *generator.needs.encoders]
        if generator.needs.vocabulary:
            roles.append("vocab")
        if generator.needs.exemplars:
            roles.append("exemplars")
        return {role: self.inputs[role] for role in roles}


def _samplers(config: Config, generators: dict[str, Generator]) -> dict[str, list[Sampler]]:
    asked = [parse_sampler(name) for name in dict.fromkeys(config.generate.samplers or ())]
    for sampler in asked:
        if generators and not any(generator.can_use(sampler) for generator in generators.values()):
            raise VqgError(f"None of the models ({', '.join(generators)}) can use the sampler {sampler.name}.")
    return {
        name: list(filter(generator.can_use, asked)) or list(map(parse_sampler, generator.samplers))
        for name, generator in generators.items()
    }


def _generates(train: Train, samplers: list[Sampler], scope: Scope, config: Config) -> list[Generate]:
    steps: dict[Sampler, Generate] = {}
    for sampler in sorted(samplers, key=lambda sampler: -sampler.count):
        longer = next((step for other, step in steps.items() if sampler.starts(other)), None)
        steps[sampler] = Generate(train, sampler, scope, longer, judged=config.generate.premise_check)
    return [steps[sampler] for sampler in samplers]
