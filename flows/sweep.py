"""One run over several values of a setting. The values share every step that they have in common."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import product
from typing import cast

from vqg.flows.config import SERVER, Config, Data, load_configs
from vqg.flows.plan import in_order, scorings, with_report
from vqg.storage.workspace import Workspace
from vqg.tasks.score.step import Scoring
from vqg.tasks.step import Step
from vqg_models.errors import VqgError

MOST_VARIANTS = 200
_OUTER_COMMA = re.compile(r",(?![^\[]*\])")


def load_sweep(source: str, overrides: Sequence[str], data: Data, sweeps: Sequence[str]) -> dict[str, Config]:
    """The settings for each combination of the values, by `key=value`."""
    axes: dict[str, list[str]] = {}
    for sweep in sweeps:
        key, _, text = (part.strip() for part in sweep.partition("="))
        values = [value.strip() for value in _OUTER_COMMA.split(text)]
        if not all(values):
            raise VqgError(f"--sweep {sweep} lacks a value. Write KEY=A,B,C, as in train.hidden=128,256.")
        if key in axes:
            raise VqgError(f"--sweep has {key} twice. Give all its values at once.")
        if key == "name":
            raise VqgError("--sweep cannot vary name: a sweep is one run.")
        if key.startswith(SERVER):
            raise VqgError("--sweep cannot vary a server: results go by a model's name. Sweep train.base=A,B.")
        if key == "data.path" and data:
            raise VqgError("Give --data or --sweep data.path=A,B, not both.")
        axes[key] = [f"{key}={value}" for value in dict.fromkeys(values)]
    if math.prod(map(len, axes.values())) > MOST_VARIANTS:
        raise VqgError(f"--sweep asks for more than {MOST_VARIANTS} combinations. Give fewer values.")
    variants = {" ".join(chosen): [*overrides, *chosen] for chosen in product(*axes.values())}
    return dict(zip(variants, load_configs(source, list(variants.values()), data), strict=True))


def plan_sweep(variants: Mapping[str, Config], workspace: Workspace) -> list[Step]:
    """Values that have the same data share a report."""
    by_data: dict[str, dict[str, Config]] = {}
    for label, config in variants.items():
        by_data.setdefault(config.model_dump_json(include={"data", "fetch"}), {})[label] = config
    first_user: dict[Step, str] = {}
    scores = {data: _shared_scorings(group, workspace, first_user) for data, group in by_data.items()}
    names = Counter(map(str, first_user))
    for step, label in first_user.items():
        if names[str(step)] > 1:
            step.variant = f"{step.variant} {label}".strip()
    steps: list[Step] = []
    for data, group in by_data.items():
        label, config = next(iter(group.items()))
        steps += with_report(config, scores[data])
        if len(by_data) > 1:
            steps[-1].variant = label
    return in_order(steps)


def _shared_scorings(group: Mapping[str, Config], workspace: Workspace, first_user: dict[Step, str]) -> list[Scoring]:
    alike: dict[object, Step] = {}
    replaced: dict[Step, Step] = {}

    def shared(step: Step, label: str) -> Step:
        if step not in replaced:
            step.needs = {role: shared(need, label) for role, need in step.needs.items()}
            needs = tuple((role, need) for role, need in step.needs.items() if role not in step.shortcuts)
            likeness = (type(step), step.name, json.dumps(step.settings, sort_keys=True), step.files, needs)
            replaced[step] = alike.setdefault(likeness, step)
            first_user.setdefault(replaced[step], label)
        return replaced[step]

    steps = [shared(step, label) for label, config in group.items() for step in scorings(config, workspace)]
    return cast("list[Scoring]", list(dict.fromkeys(steps)))
