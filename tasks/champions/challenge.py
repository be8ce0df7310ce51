"""One model against another, on validation photographs that neither trained on."""

from collections import Counter
from collections.abc import Sequence

from vqg.storage.parquet import read_rows
from vqg.storage.store import Artifact
from vqg.tasks.champions.contestant import Contestant, Row, Validation
from vqg.tasks.champions.corrections import training_rows
from vqg.tasks.champions.data import version_of
from vqg.tasks.champions.record import label
from vqg.tasks.generate.scope import Scope
from vqg.tasks.merge.records import stable_fraction
from vqg.tasks.older_formats.champions import learned_by
from vqg.tasks.train.learned import MODEL
from vqg_models.recipe import can_load

# New questions are written only until this many photographs are judged. Stored ones are all used.
JUDGED, JUDGED_IF_SLOW = 1000, 200
TIE = 1e-6  # CIDEr.
WORSE_LOSS = 1.05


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
    if scorable := [row for row in unseen if sizes[row["dataset"]] >= validation.min_images]:
        return _by_score(challenger, incumbent, scorable, validation)
    is_newer = bool(training_rows(validation.merged) - training_rows(earlier))
    return is_newer, (
        f"it learned from {'newer' if is_newer else 'no newer'} data than {label(incumbent)}, and nothing was scored, "
        f"since too few validation photographs are new to both (score.min_images is {validation.min_images})"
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
    from vqg_models.metrics.scorer import score

    both = [Contestant(challenger, validation), Contestant(incumbent, validation)]
    rows = _bounded(rows, both)
    datasets = {row["dataset"] for row in rows}
    asked = {dataset: Scope().references(validation.merged, dataset, "val") for dataset in datasets}
    references = [asked[row["dataset"]][row["image_id"]] for row in rows]
    ours, theirs = (score(one.questions(rows), references, with_meteor=False) for one in both)
    lead, least_lead, _ = ours.differences(theirs)["cider"]
    reason = (
        f"validation CIDEr {ours.scores()['cider']:.1f} against {theirs.scores()['cider']:.1f} "
        f"for {label(incumbent)}, on {len(rows):,} photographs that neither trained on"
    )
    could_be_chance = least_lead is None or least_lead <= 0
    if lead > TIE and could_be_chance and _fits_worse(challenger, incumbent):
        return False, f"{reason}; that could be chance, and its validation loss is higher"
    return lead > TIE, reason


def _fits_worse(ours: Artifact, theirs: Artifact) -> bool:
    """Retrieval can hide a poor network from CIDEr. Losses compare only over the same questions and words."""

    def measure(trained: Artifact) -> tuple[object, ...]:
        return trained.facts["model"], version_of(trained), trained.facts.get("words")

    if measure(ours) != measure(theirs) or not all("val_loss" in one.facts for one in (ours, theirs)):
        return False
    return bool(ours.facts["val_loss"] > WORSE_LOSS * theirs.facts["val_loss"])
