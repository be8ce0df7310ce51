"""One model against another, on validation photographs that neither trained on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from vqg.storage.champions import Body
from vqg.storage.store import Artifact
from vqg.tasks.champions.contestant import Arena, Contestant, Row
from vqg.tasks.merge.records import stable_fraction
from vqg.tasks.tables.catalogue import short_id
from vqg.tasks.train.learned import Learned, learned_by

# New questions are written only until this many photographs are judged. Stored ones are all used.
JUDGED, JUDGED_IF_SLOW = 1000, 200
TIE = 1e-6  # CIDEr.
WORSE_LOSS = 1.05


@dataclass(frozen=True)
class Outcome:
    won: bool
    reason: str


def challenge(challenger: Artifact, incumbent: Artifact, body: Body, arena: Arena) -> Outcome:
    from vqg.storage.parquet import read_rows

    ours, theirs = Contestant(challenger, arena), Contestant(incumbent, arena)
    we_saw, they_saw = (_trained_on(one, body, arena) for one in (challenger, incumbent))
    rows = [row for row in read_rows(arena.merged / "images.parquet") if row["split"] != "test"]
    held_out = [row for row in rows if row["split"] == "val" and row["sha256"] not in we_saw]
    if fair := _scorable([row for row in held_out if row["sha256"] not in they_saw], arena):
        return _paired(ours, theirs, _bounded(fair, [ours, theirs]))
    # The splits have moved. Without this, a champion that trained on the new validation split would rule for ever.
    our_own = _scorable(held_out, arena)
    their_own = _scorable([row for row in rows if row["sha256"] not in they_saw], arena)
    if datasets := {row["dataset"] for row in our_own} & {row["dataset"] for row in their_own}:
        our_own, their_own = ([row for row in own if row["dataset"] in datasets] for own in (our_own, their_own))
        return _unpaired(ours, theirs, _bounded(our_own, [ours]), _bounded(their_own, [theirs]))
    return Outcome(
        won=False,
        reason=f"too few validation photographs are new to both it and {_named(incumbent)} "
        f"(score.min_images is {arena.min_images})",
    )


def _named(trained: Artifact) -> str:
    return f"{trained.facts['model']} {short_id(trained.address)}"


def _trained_on(trained: Artifact, body: Body, arena: Arena) -> set[str]:
    learned = learned_by(trained)
    if learned is None:  # Format 1's gc deleted its merge. The next one kept the same splits.
        store = arena.library.workspace.store
        versions = (store.with_digest("merge", digest) for digest in body.versions)
        learned = Learned.from_merge(next(filter(None, versions), arena.merged))
    return learned.among(arena.merged)


def _scorable(rows: list[Row], arena: Arena) -> list[Row]:
    """Without the datasets that have too few of them to score."""
    sizes = Counter(row["dataset"] for row in rows)
    return [row for row in rows if sizes[row["dataset"]] >= arena.min_images]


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


def _references(rows: list[Row], arena: Arena) -> list[list[str]]:
    from vqg.storage.parquet import read_rows

    asked: dict[tuple[str, str], list[str]] = {(row["dataset"], row["image_id"]): [] for row in rows}
    for split in {row["split"] for row in rows}:
        for one in read_rows(arena.merged / "questions.parquet", ["dataset", "image_id", "question"], split=split):
            if (one["dataset"], one["image_id"]) in asked:
                asked[one["dataset"], one["image_id"]].append(one["question"])
    return [asked[row["dataset"], row["image_id"]] for row in rows]


def _paired(ours: Contestant, theirs: Contestant, rows: list[Row]) -> Outcome:
    from vqg_models.metrics.scorer import score

    references = _references(rows, ours.arena)
    our_card, their_card = (score(one.questions(rows), references, with_meteor=False) for one in (ours, theirs))
    lead, least_lead, _ = our_card.differences(their_card)["cider"]
    reason = (
        f"validation CIDEr {our_card.scores()['cider']:.1f} against {their_card.scores()['cider']:.1f} "
        f"for {_named(theirs.trained)}, on {len(rows):,} photographs that neither trained on"
    )
    if lead > TIE and least_lead <= 0 and _fits_worse(ours.trained, theirs.trained):
        return Outcome(won=False, reason=f"{reason}; that could be chance, and its validation loss is higher")
    return Outcome(won=lead > TIE, reason=reason)


def _fits_worse(ours: Artifact, theirs: Artifact) -> bool:
    """Retrieval can hide a poor network from CIDEr. Losses compare only over the same questions and words."""

    def measure(trained: Artifact) -> tuple[object, ...]:
        return trained.facts["model"], trained.identity.inputs["merge"], trained.facts.get("words")

    if measure(ours) != measure(theirs) or not all("val_loss" in one.facts for one in (ours, theirs)):
        return False
    return bool(ours.facts["val_loss"] > WORSE_LOSS * theirs.facts["val_loss"])


def _unpaired(ours: Contestant, theirs: Contestant, our_rows: list[Row], their_rows: list[Row]) -> Outcome:
    from vqg_models.metrics.scorer import score

    questions = ours.questions(our_rows) + theirs.questions(their_rows)  # Together, so that words weigh the same.
    ciders = score(questions, _references(our_rows + their_rows, ours.arena), with_meteor=False).per_photograph()
    our_mean, their_mean = (
        float(ciders["cider"][: len(our_rows)].mean()),
        float(ciders["cider"][len(our_rows) :].mean()),
    )
    reason = (
        f"CIDEr {our_mean:.1f} on {len(our_rows):,} photographs against {their_mean:.1f} on {len(their_rows):,} "
        f"for {_named(theirs.trained)}, each on those that it did not train on, since the splits have moved"
    )
    return Outcome(won=our_mean > their_mean + TIE, reason=reason)
