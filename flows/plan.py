"""The pipeline as a list of steps, and the state of each in a workspace. Needs neither Prefect nor PyTorch."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from vqg.flows.config import Config
from vqg.storage.workspace import Workspace
from vqg.tasks.exemplars import Exemplars
from vqg.tasks.features.step import Features
from vqg.tasks.fetch.step import fetch_step
from vqg.tasks.generate.step import Generate
from vqg.tasks.merge.step import Merge
from vqg.tasks.report.step import Report
from vqg.tasks.results.catalogue import find_model
from vqg.tasks.score.step import Controls, Score
from vqg.tasks.step import Step, Verdict
from vqg.tasks.train.step import PLACE, Train
from vqg.tasks.vocab import Vocab
from vqg_models.errors import VqgError, unknown
from vqg_models.generators.recurrent.recipes import RECIPES, Recipe
from vqg_models.samplers import Sampler, parse_sampler

STAGES = ("fetch", "merge", "features", "vocab", "exemplars", "train", "generate", "score", "report")


def plan(config: Config, workspace: Workspace) -> list[Step]:
    """Every step of a run, each after those that it needs."""
    parent = find_model(workspace, config.train.init_from, fine_tuned=False) if config.train.init_from else None
    recipes = _recipes(config, parent)
    samplers = _samplers(config, recipes)
    cues = {cue for recipe in recipes.values() for cue in recipe.cues}
    captions = config.captions if any(recipe.reads_captions for recipe in recipes.values()) else None

    merge = Merge(config.data, fetch_step(config.fetch, config.data))
    features = Features("features", config.features, merge, config.device, "grid" in cues, parent)
    place = Features(PLACE, config.place, merge, config.device, False, parent and parent / PLACE)
    vocab = Vocab(merge)
    exemplars = Exemplars(config.exemplars, features)
    shared = {"merge": merge, "features": features, "vocab": vocab}
    captioner = Train("captioner", config.train.captioner(), 0, config.device, shared)
    trains = [
        Train(
            name,
            recipe,
            seed,
            config.device,
            shared
            | ({"exemplars": exemplars} if recipe.gamma else {})
            | ({PLACE: place} if PLACE in recipe.cues else {})
            | ({"captioner": captioner} if recipe.reads_captions and not parent else {}),
            parent,
            only_generated=config.captions == "generated",
            tracked=recipe.samplers if config.train.track_samplers and recipe.network != "none" else (),
            with_meteor=config.score.with_meteor,
        )
        for name, recipe in recipes.items()
        for seed in dict.fromkeys(config.seeds)
    ]
    generates = [step for train in trains for step in _generates(config, train, samplers[train.model])]
    scores = [Score(generate, config.score, captions) for generate in generates]
    controls = Controls("controls", config.score, generates[0].splits, captions, merge=merge)
    report = Report(config.name, config.data, scores, controls)

    return sorted(dict.fromkeys(_with_needs(report)), key=lambda step: STAGES.index(step.stage))


def _with_needs(step: Step) -> Iterator[Step]:
    for need in step.needs.values():
        yield from _with_needs(need)
    yield step


def _recipes(config: Config, parent: Path | None) -> dict[str, Recipe]:
    names = config.models + ["place-joint"] * bool(config.place.weights and config.name == "compare")
    for name in names:
        if name not in RECIPES:
            raise unknown("model", name, RECIPES)
    if "place-joint" in names and not (config.place.weights or parent):
        raise VqgError("place-joint needs a second backbone. Name it with place.backbone=NAME and place.weights=FILE.")
    return {name: config.train.recipe(name, config.vocab.min_count, parent) for name in names}


def _samplers(config: Config, recipes: dict[str, Recipe]) -> dict[str, list[Sampler]]:
    asked = [parse_sampler(name) for name in dict.fromkeys(config.generate.samplers or ())]
    for sampler in asked:
        if not any(sampler.suits(recipe) for recipe in recipes.values()):
            raise VqgError(f"None of the models ({', '.join(recipes)}) can use the sampler {sampler.name}.")
    return {
        name: [sampler for sampler in asked if sampler.suits(recipe)] or list(map(parse_sampler, recipe.samplers))
        for name, recipe in recipes.items()
    }


def _generates(config: Config, train: Train, samplers: list[Sampler]) -> list[Generate]:
    steps: dict[Sampler, Generate] = {}
    for sampler in sorted(samplers, key=lambda sampler: -sampler.count):
        longer = next((step for other, step in steps.items() if sampler.starts(other)), None)
        steps[sampler] = Generate(train, sampler, config.generate, config.captions, longer)
    return [steps[sampler] for sampler in samplers]


@dataclass(frozen=True)
class Selection:
    """Which stages to run, and which to run although they are fresh."""

    until: str | None = None
    only: str | None = None
    force: tuple[str, ...] = ()
    since: str = STAGES[0]

    def __post_init__(self) -> None:
        for stage in (self.until, self.only, *self.force):
            if stage is not None and stage not in STAGES:
                raise unknown("stage", stage, STAGES)
        if self.until and self.only:
            raise VqgError("Give --until or --only, not both.")

    def may_build(self, step: Step) -> bool:
        return STAGES.index(step.stage) >= STAGES.index(self.only or self.since)

    def of(self, steps: list[Step]) -> list[Step]:
        """The chosen steps, with those that they need."""
        for stage in filter(None, (self.only, *self.force)):
            if all(step.stage != stage for step in steps):
                raise VqgError(f"This run has no {stage} stage: its data and models need none.")
        last = STAGES.index(self.only or self.until or STAGES[-1])
        chosen = (
            step for step in steps if step.stage == self.only or (not self.only and STAGES.index(step.stage) <= last)
        )
        needed = {need for step in chosen for need in _with_needs(step)}
        if skipped := set(self.force) - ({self.only} if self.only else {step.stage for step in needed}):
            raise VqgError(f"--force {min(skipped)} names a stage that --until or --only leaves out.")
        return [step for step in steps if step in needed]


def survey(steps: list[Step], workspace: Workspace) -> dict[Step, Verdict]:
    """Each step's state. One that waits for another may yet prove fresh, if that one comes out as before."""
    verdicts: dict[Step, Verdict] = {}
    for step in steps:
        needs = {role: verdicts[need].artifact for role, need in step.needs.items()}
        found = {role: artifact for role, artifact in needs.items() if artifact}
        waits = [step.needs[role] for role in needs if role not in found and role not in step.shortcuts]
        if not waits:
            verdicts[step] = step.check(workspace, found)
            continue
        earlier = step.last_built(workspace)
        stages = ", ".join(dict.fromkeys(need.stage for need in waits))
        verdicts[step] = Verdict("stale" if earlier else "missing", f"waits for {stages}")
    return verdicts


def status(steps: list[Step], workspace: Workspace) -> list[dict[str, str]]:
    """One row a stage."""
    stages: dict[str, dict[Step, Verdict]] = {}
    for step, verdict in survey(steps, workspace).items():
        stages.setdefault(step.stage, {})[step] = verdict
    rows = []
    for stage, verdicts in stages.items():
        reasons: dict[str, list[str]] = {}
        for step, verdict in verdicts.items():
            if verdict.state != "fresh":
                reasons.setdefault(verdict.reason, []).append(step.name)
        states = {verdict.state for verdict in verdicts.values()}
        told = (
            reason if len(names) == len(verdicts) else f"{', '.join(names)}: {reason}"
            for reason, names in reasons.items()
        )
        rows.append(
            {
                "stage": stage,
                "state": states.pop() if len(states) == 1 else "stale",
                "reason": "; ".join(told) or "up to date",
            }
        )
    return rows
