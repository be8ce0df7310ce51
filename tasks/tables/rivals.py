"""Pairs each result with a rival on the same photographs."""

from collections.abc import Sequence
from dataclasses import replace

from vqg.tasks.tables.catalogue import Result
from vqg.tasks.tables.tables import variants
from vqg_models.errors import VqgError, unknown
from vqg_models.metrics.named import model_labelled


def against(results: Sequence[Result], everything: Sequence[Result], baseline: str) -> list[Result]:
    """Add each result's paired differences from NAME or NAME:SAMPLER, where both saw the same photographs.

    NAME is a model's name, its id, or a result's id.
    """
    name, _, sampler = baseline.partition(":")
    systems = [one for one in everything if one.control != "wrong-image"]
    rivals = [one for one in systems if name in (one.model, one.model_id, one.id)]
    rivals = [one for one in rivals if sampler in ("", one.sampler)]
    if not rivals:
        names = (f"{one.model}:{one.sampler}" if sampler else one.model for one in systems)
        raise unknown("model", baseline, dict.fromkeys(names))
    compared = []
    for result in results:
        rival = _rival(result, [one for one in rivals if one.table == result.table], baseline)
        if rival and rival is not result:
            label = f"{name}:{rival.sampler}" if rival.sampler else name
            differences = result.card().differences(rival.card())
            if result.labelling != rival.labelling:
                differences = {name: one for name, one in differences.items() if name not in model_labelled()}
            compared.append(replace(result, against=label, against_seed=rival.seed, differences=differences))
        else:
            compared.append(replace(result, differences={}))
    return compared


def _rival(result: Result, rivals: list[Result], baseline: str) -> Result | None:
    """One system must match. Among its samplers, seeds and judges, the result's own is taken if it is there."""
    rivals = sorted(rivals, key=lambda one: one.labelling != result.labelling)
    if rivals and all(one.control for one in rivals):  # Each version of the data has its own.
        return min(rivals, key=lambda one: one.settings["data"] != result.settings["data"])
    labels = variants(rivals)
    if len(set(labels)) > 1:
        choices = {_handle(one, rivals, labels): label for one, label in zip(rivals, labels, strict=True)}
        lines = [f"  {handle}  {label}".rstrip() for handle, label in choices.items()]
        raise VqgError("\n".join([f"--against {baseline} matches several results. Say which, by its id:", *lines]))
    return min(
        rivals,
        key=lambda one: (
            one.sampler != result.sampler,
            one.seed != result.seed,
            one.sampler in ("max", "sample"),
        ),
        default=None,
    )


def _handle(rival: Result, rivals: list[Result], labels: list[str]) -> str:
    """Its model's id if that says enough, and otherwise its own."""
    own = {label for one, label in zip(rivals, labels, strict=True) if one.model_id == rival.model_id}
    return rival.model_id if rival.model_id and len(own) == 1 else rival.id
