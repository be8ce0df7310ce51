"""Keeps the record of champions. Nothing else decides which model is the best."""

import logging
from collections.abc import Sequence

from vqg.storage.champions import Body, write_bodies
from vqg.storage.digests import digest_value
from vqg.storage.files import locked
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.champions.adoption import all_bodies
from vqg.tasks.champions.bodies import place
from vqg.tasks.champions.challenge import Outcome, challenge
from vqg.tasks.champions.contestant import Arena
from vqg.tasks.tables.catalogue import short_id
from vqg_models.errors import VqgError
from vqg_models.generators.named import all_generators

log = logging.getLogger(__name__)


def enrol(workspace: Workspace, merged: Artifact, source: str | None) -> None:
    """Give a merge its body of data, before anything is made from it."""
    with locked(workspace.locks / "champions", "choosing the champion"):
        bodies = all_bodies(workspace)
        place(workspace, bodies, merged, source)
        write_bodies(workspace, bodies)


def crown(models: Sequence[Artifact], arena: Arena, source: str | None) -> bool:
    """Let a run's models challenge the champions of its data, which becomes the latest. Returns whether it is news."""
    workspace = arena.library.workspace
    with locked(workspace.locks / "champions", "choosing the champion"):
        bodies = all_bodies(workspace)
        body = place(workspace, bodies, arena.merged, source)
        entered = digest_value([arena.min_images, [(one.address, one.digest) for one in models]])
        if models and entered != body.entered:
            judged = [_enter(trained, body, arena) for trained in models]
            body.entered = entered if all(judged) else ""
        return write_bodies(workspace, [body, *(other for other in bodies if other is not body)])


def _enter(trained: Artifact, body: Body, arena: Arena) -> bool:
    """First against the champion of its own name, and then against that of all. Returns whether it could be judged."""
    name, address = trained.facts["model"], trained.address
    try:
        holder = body.champion_named(name)
        if holder != address and _wins(trained, holder, f"the champion {name}", body, arena):
            body.reigns[name] = [*(one for one in body.reigns.get(name, ()) if one != address), address]
            if body.champion == holder:
                body.champion = address
        may_challenge = body.champion_named(name) == address and body.champion != address
        if may_challenge and _wins(trained, body.champion, "the champion", body, arena):
            body.champion = address
    except VqgError as error:
        log.warning("%s could not be judged against the champion, so the next run tries again: %s", name, error)
        return False
    return True


def _wins(trained: Artifact, holder: str | None, title: str, body: Body, arena: Arena) -> bool:
    if holder is None:
        return True
    store = arena.library.workspace.store
    incumbent = store.at(holder)
    if incumbent is None or store.damage(incumbent) or incumbent.facts["model"] not in all_generators():
        outcome = Outcome(won=True, reason=f"{short_id(holder)} can no longer be loaded")
    else:
        outcome = challenge(trained, incumbent, body, arena)
    told = f"{'becomes' if outcome.won else 'does not become'} {title} of {body.name}: {outcome.reason}"
    body.outcomes[trained.address] = told
    log.info("%s %s %s.", trained.facts["model"], short_id(trained.address), told)
    return outcome.won
