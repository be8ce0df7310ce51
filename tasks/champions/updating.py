"""What a run changes in the record of champions."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from vqg.storage.digests import digest_value
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.champions.challenge import challenge
from vqg.tasks.champions.contestant import Validation
from vqg.tasks.champions.corrections import lost_rows
from vqg.tasks.champions.data import Data, place, source_in
from vqg.tasks.champions.record import OUTDATED, Champions, changing, label
from vqg.tasks.merge.sources import DataSettings, open_source
from vqg.tasks.score.labelling import labelling_signature
from vqg_models.errors import VqgError

log = logging.getLogger(__name__)


def note_data(workspace: Workspace, merged: Artifact, settings: DataSettings, fetched: Artifact | None) -> None:
    """Before anything is made from a merge: which data it is, and which earlier versions have lost rows."""
    with changing(workspace) as known:
        data = place(workspace, known, merged, source_in(settings.model_dump(mode="json")))
        if data.checked == merged.address:
            return
        others, store = {*data.versions} - {merged.digest}, workspace.store
        earlier = {one.digest: one for one in store.all("merge") if one.digest in others and not store.damage(one)}
        data.checked, data.corrected = merged.address, [one for one in data.corrected if one in others - {*earlier}]
        if earlier and data.source:  # Nobody edits what vqg downloads or draws.
            source, library = open_source(settings, workspace, fetched), settings.library(workspace)
            data.corrected += [version for version, one in earlier.items() if lost_rows(one, merged, source, library)]


def challenge_champions(workspace: Workspace, models: Sequence[Artifact], validation: Validation) -> None:
    """Let a run's models challenge the champions of its data, which becomes the latest."""
    with changing(workspace) as known:
        known.sort(key=lambda data: validation.merged.digest not in data.versions)
        data, champions = known[0], Champions(workspace, known)
        challengers = [(one.address, one.digest, one.address in champions.outdated) for one in models]
        rules = [labelling_signature(labeller, workspace)] if (labeller := validation.score.decider) else []
        entered = digest_value([validation.score.min_images, challengers, data.corrected, *rules])
        if not models or entered == data.entered:
            return
        data.entered = entered
        for trained in models:
            try:
                _enter(trained, data, champions, validation)
            except VqgError as error:
                log.warning("%s could not be judged, so the next run tries again: %s", label(trained), error)
                data.entered = ""


def _enter(trained: Artifact, data: Data, champions: Champions, validation: Validation) -> None:
    """First against the champion of its own name, and then against that of all."""

    def holder(name: str | None) -> Artifact | None:
        """Challenges go on beneath a promotion, so that lifting it gives the right champion."""
        ranked = champions.ranked(replace(data, promoted=None), name)
        return next((one for one in ranked if one.address not in champions.outdated), None)

    def tell(outcome: str) -> None:
        data.outcomes[address] = outcome
        log.info("%s %s.", label(trained), outcome)

    address, model = trained.address, trained.facts["model"]
    if address not in data.ranking:
        data.ranking.append(address)
    if address in champions.outdated:
        return tell(f"does not become a champion of {data.name}: it or a model that it builds on {OUTDATED}")
    for name, title in ((model, f"the champion {model} of {data.name}"), (None, f"the champion of {data.name}")):
        incumbent = holder(name)
        if incumbent is None or incumbent.address == address:
            continue
        won, reason = challenge(trained, incumbent, validation)
        if not won:
            return tell(f"does not become {title}: {reason}")
        is_held = any(one.address == data.promoted for one in champions.ranked(data, name))
        tell(f"becomes {title}{' once the promotion is lifted' if is_held else ''}: {reason}")
        rank = data.ranking.index(incumbent.address)
        if incumbent is holder(None):
            rank, data.reason = 0, reason
        data.ranking.remove(address)
        data.ranking.insert(rank, address)
