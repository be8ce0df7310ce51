"""A chat model's labels for the rows of one score step."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from vqg.storage.digests import digest_value
from vqg.storage.parquet import write_rows
from vqg.storage.workspace import Workspace
from vqg.tasks.progress import progress
from vqg_models.chat.chat import BadReply
from vqg_models.chat.labels import VERSION, Label
from vqg_models.chat.opening import open_chat
from vqg_models.metrics.labeller import Labeller
from vqg_models.photograph import Photograph
from vqg_models.recipe import Recipe
from vqg_models.runtime import Runtime

log = logging.getLogger(__name__)

LABELS = "labels.parquet"
_COLUMNS = dict.fromkeys(("dataset", "split", "control", "image_id", "question", "label", "judge"), str)

Labels = list[list[Label] | None]  # For each photograph. None where it was not among the sample, or failed.


def labelling_signature(labeller: Labeller, workspace: Workspace) -> str:
    """Figures compare only where this is the same. A judge in a folder is known by its weights too."""
    parts = [f"vqg-labels:{VERSION}", *(f"{name}:{value}" for name, value in asdict(labeller).items())]
    folder = Path(labeller.judge)
    if folder.is_absolute() and (weights := sorted(folder.glob("*.safetensors"))):
        parts.append(f"weights:{digest_value(workspace.digests.of(weights))[:12]}")
    return "|".join(parts)


class Labelling:
    def __init__(self, labeller: Labeller, workspace: Workspace, runtime: Runtime) -> None:
        self.labeller, self.chat = labeller, open_chat(labeller.judge, runtime)
        self.signature = labelling_signature(labeller, workspace)
        self.rows: list[dict[str, str]] = []

    def of(
        self, name: str, photographs: Sequence[Photograph], asked: Sequence[Sequence[str]], key: Mapping[str, str]
    ) -> tuple[Labels, dict[str, Any]]:
        """The labels, and what a result says of them. `key` tells its rows from others in the file."""
        labeller, failed = self.labeller, {}
        sample = labeller.sample(photographs)
        labels: Labels = [None] * len(photographs)
        replies = labeller.labels(self.chat, [photographs[one] for one in sample], [asked[one] for one in sample])
        with progress(f"Labelling {name}", len(sample)) as advance:
            for place, reply in zip(sample, replies, strict=True):
                photograph = {**key, "image_id": photographs[place].id, "judge": labeller.judge}
                if isinstance(reply, BadReply):
                    failed[photographs[place].id] = reply
                else:
                    labels[place] = reply
                    pairs = zip(labeller.shown(asked[place]), reply, strict=True)
                    self.rows += [photograph | {"question": text, "label": label.value} for text, label in pairs]
                advance(1)
        if failed:
            self._warn(name, failed, len(sample))
        counts = {"n_labelled": len(sample) - len(failed), "unlabelled": list(failed)}
        return labels, {"judge": labeller.judge, "labelling": self.signature} | counts

    def _warn(self, name: str, failed: Mapping[str, BadReply], asked: int) -> None:
        problem = "%s could not label %s for %s of %s photographs, such as %s: %s. The next run asks again."
        if 2 * len(failed) > asked and not self.labeller.singly:
            problem += " A small model needs score.judged_singly=true."
        log.warning(problem, self.labeller.judge, name, len(failed), asked, *next(iter(failed.items())))

    def save(self, folder: Path) -> None:
        write_rows(folder / LABELS, _COLUMNS, self.rows)


def takes_part(judge: str, recipe: Recipe) -> bool:
    """Whether the chat model of this name writes or weighs that model's questions, with an adapter or without."""
    bases = [getattr(part, "base", None) for part in (recipe.generator, recipe.judge)]
    return judge in bases or any(takes_part(judge, part) for part in recipe.parts)
