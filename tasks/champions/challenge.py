"""One model against another, on validation photographs that neither trained on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from vqg.storage.parquet import read_rows
from vqg.storage.store import Artifact
from vqg.tasks.champions.contestant import Contestant, Row, Validation
from vqg.tasks.champions.corrections import training_rows
from vqg.tasks.champions.data import version_of
from vqg.tasks.champions.record import label
from vqg.tasks.features.stored import StoredPhotographs
from vqg.tasks.generate.scope import Scope
from vqg.tasks.merge.records import stable_fraction
from vqg.tasks.older_formats.champions import learned_by
from vqg.tasks.score.labelling import Labelling, takes_part
from vqg.tasks.score.step import ScoreSettings
from vqg.tasks.train.learned import MODEL
from vqg_models.errors import VqgError
from vqg_models.generators.generator import Generator
from vqg_models.metrics.labelled import Good
from vqg_models.metrics.labeller import Labeller
from vqg_models.metrics.named import metric_named
from vqg_models.metrics.scorecard import Scorecard
from vqg_models.recipe import can_load, stored_recipe

# New questions are written only until this many photographs are judged. Stored ones are all used.
JUDGED, JUDGED_IF_SLOW = 1000, 200
TIE = 1e-6
WORSE_LOSS = 1.05


def requests(settings: ScoreSettings, models: int) -> int:
    """The most that a run's challenges send to the judge. A model has two, and each has two sides."""
    labeller = settings.decider
    return 4 * models * labeller.photographs * replace(labeller, questions=1).requests if labeller else 0


def photographs(merged: Artifact, generator: Generator) -> int:
    """The most that a challenge has this generator write new questions for."""
    validation = sum(size["images"] for size in merged.facts["splits"] if size["split"] == "val")
    return min(validation, JUDGED_IF_SLOW if generator.is_slow else JUDGED)


def challenge(challenger: Artifact, incumbent: Artifact, validation: Validation) -> tuple[bool, str]:
    """Whether the challenger wins, and why. It was trained on the run's data."""
    store = validation.library.workspace.store
    if store.damage(incumbent) or not can_load(incumbent / MODEL):
        return True, f"{label(incumbent)} can no longer be loaded"
    earlier = store.with_digest("merge", version_of(incumbent))
    if earlier is None:
        return True, f"the data that {label(incumbent)} learned from is gone, so it cannot be checked"
    seen = set[str]()
    for learned in filter(None, map(learned_by, (challenger, incumbent))):
        seen |= learned.among(validation.merged)
    unseen = [row for row in read_rows(validation.merged / "images.parquet", split="val") if row["sha256"] not in seen]
    sizes = Counter(row["dataset"] for row in unseen)
    if scorable := [row for row in unseen if sizes[row["dataset"]] >= validation.score.min_images]:
        return _by_score(challenger, incumbent, scorable, validation)
    is_newer = bool(training_rows(validation.merged) - training_rows(earlier))
    return is_newer, (
        f"it learned from {'newer' if is_newer else 'no newer'} data than {label(incumbent)}, and nothing was scored, "
        f"since too few validation photographs are new to both (score.min_images is {validation.score.min_images})"
    )


def _bounded(rows: list[Row], contestants: Sequence[Contestant]) -> list[Row]:
    """Those that cost least first, with the datasets taking turns."""
    known = [(one, one.known(rows)) for one in contestants]
    turns, ranked = Counter[tuple[str, int]](), []
    for row in sorted(rows, key=lambda row: stable_fraction(row["sha256"], "judged")):
        cost = sum(100 if one.is_slow else 1 for one, texts in known if one.key(row) not in texts)
        turns[row["dataset"], cost] += 1
        ranked.append((cost, turns[row["dataset"], cost], row))
    ranked.sort(key=lambda entry: entry[:2])
    limit = JUDGED_IF_SLOW if any(one.is_slow for one in contestants) else JUDGED
    return [row for place, (cost, _, row) in enumerate(ranked) if not cost or place < limit]


def _by_score(challenger: Artifact, incumbent: Artifact, rows: list[Row], validation: Validation) -> tuple[bool, str]:
    both = [Contestant(challenger, validation), Contestant(incumbent, validation)]
    rows = _bounded(rows, both)
    if labeller := validation.score.decider:
        (ours, theirs), remark = _labelled(both, rows[: labeller.photographs], labeller, validation)
    else:
        (ours, theirs), remark = _scored(both, rows, validation), ""
    metric = validation.score.challenge
    lead, least_lead, _ = ours.differences(theirs)[metric]
    reason = (
        f"validation {metric_named(metric).title} {ours.scores()[metric]:.1f} against {theirs.scores()[metric]:.1f} "
        f"for {label(incumbent)}, on {len(ours):,} photographs that neither trained on{remark}"
    )
    could_be_chance = least_lead is None or least_lead <= 0
    if lead > TIE and could_be_chance and _fits_worse(challenger, incumbent):
        return False, f"{reason}; that could be chance, and its validation loss is higher"
    return lead > TIE, reason


def _scored(both: Sequence[Contestant], rows: list[Row], validation: Validation) -> list[Scorecard]:
    from vqg_models.metrics.scorer import score

    datasets = {row["dataset"] for row in rows}
    asked = {dataset: Scope().references(validation.merged, dataset, "val") for dataset in datasets}
    references = [asked[row["dataset"]][row["image_id"]] for row in rows]
    return [score(one.questions(rows), references, with_meteor=False) for one in both]


def _labelled(
    both: Sequence[Contestant], rows: list[Row], labeller: Labeller, validation: Validation
) -> tuple[list[Scorecard], str]:
    """Cards of the photographs that were labelled for both, and what the record must say of them."""
    asked = [one.questions(rows) for one in both]
    photographs, judge = StoredPhotographs(validation.library, {}).photographs(rows), labeller.judge
    labelling = Labelling(labeller, validation.library.workspace, validation.runtime())
    try:
        sides = [
            labelling.of(label(one.trained), photographs, own, {})[0] for one, own in zip(both, asked, strict=True)
        ]
    finally:
        validation.used.update(labelling.chat.used)
    pairs = [pair for pair in zip(*sides, strict=True) if None not in pair]
    if len(pairs) < validation.score.min_images:
        raise VqgError(
            f"{judge} labelled {len(pairs)} of {len(rows)} photographs for both models, "
            f"and score.min_images is {validation.score.min_images}."
        )
    remark = f", as model-labelled by {judge}"
    if own := [label(one.trained) for one in both if takes_part(judge, stored_recipe(one.folder))]:
        remark += f", which is itself the generator, or a part, of {' and '.join(own)}"
    if len(pairs) < len(rows):
        remark += f"; labelling failed on {len(rows) - len(pairs):,} more"
    cards = [Scorecard({"good": Good().of_labels(side)}) for side in zip(*pairs, strict=True)]
    return cards, remark


def _fits_worse(ours: Artifact, theirs: Artifact) -> bool:
    """Retrieval can hide a poor network from CIDEr. Losses compare only over the same questions and words."""

    def measure(trained: Artifact) -> tuple[object, ...]:
        return trained.facts["model"], version_of(trained), trained.facts.get("words")

    if measure(ours) != measure(theirs) or not all("val_loss" in one.facts for one in (ours, theirs)):
        return False
    return bool(ours.facts["val_loss"] > WORSE_LOSS * theirs.facts["val_loss"])
