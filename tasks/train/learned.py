"""What a model and its ancestors trained on, so that it is never judged on that."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from vqg.storage.digests import digest_value
from vqg.storage.files import read_json, write_json
from vqg.storage.parquet import read_rows
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace, workspace_of
from vqg_models.errors import VqgError

MODEL = "model"
LEARNED, PROVENANCE = "learned.json", "provenance.json"
RECORDS = (LEARNED, PROVENANCE)  # They describe a model folder, and are no part of what it computes.
SHORT = 16  # Characters of a digest.


def _short(tokens: str) -> str:
    return hashlib.sha256(tokens.encode()).hexdigest()[:SHORT]


@dataclass(frozen=True, eq=False)
class Learned:
    photographs: Mapping[str, str]  # Perceptual hashes, by the start of the file's SHA-256.
    questions: frozenset[str]  # Digests of their tokens.

    @staticmethod
    def from_merge(merged: Artifact, *, unpictured: bool = False) -> "Learned":
        rows = read_rows(merged / "images.parquet", ["sha256", "phash"], split="train")
        questions = read_rows(merged / "questions.parquet", ["tokens"], split="train")
        if unpictured:
            questions += read_rows(merged / "unpictured.parquet", ["tokens"])
        photographs = {row["sha256"][:SHORT]: row["phash"] for row in rows}
        return Learned(photographs, frozenset(_short(row["tokens"]) for row in questions))

    @staticmethod
    def load(folder: Path) -> "Learned":
        try:
            values = read_json(folder / LEARNED)
            return Learned(values["photographs"], frozenset(values["questions"]))
        except (ValueError, KeyError, TypeError):
            raise VqgError(f"{folder / LEARNED} is damaged. Delete it, or export the model again.") from None

    def save(self, folder: Path) -> None:
        write_json(folder / LEARNED, self._values())

    @cached_property
    def digest(self) -> str:
        return digest_value(self._values())

    def _values(self) -> dict[str, Any]:
        return {"photographs": dict(sorted(self.photographs.items())), "questions": sorted(self.questions)}

    def __or__(self, other: "Learned | None") -> "Learned":
        if other is None:
            return self
        return Learned({**self.photographs, **other.photographs}, self.questions | other.questions)

    def __contains__(self, tokens: object) -> bool:
        """Whether it trained on this question."""
        return _short(str(tokens)) in self.questions

    def among(self, merged: Artifact) -> set[str]:
        """The SHA-256 of those it trained on. A file that is gone is looked for by its look, as if saved again."""
        rows = read_rows(merged / "images.parquet", ["sha256", "phash"])
        present = {row["sha256"][:SHORT] for row in rows}
        looks = {phash for digest, phash in self.photographs.items() if digest not in present}
        return {row["sha256"] for row in rows if row["sha256"][:SHORT] in self.photographs or row["phash"] in looks}


def folder_digest(workspace: Workspace, folder: Path) -> str:
    files = (path for path in folder.rglob("*") if path.is_file())
    own = sorted(path for path in files if not path.name.startswith(".") and path.name not in RECORDS)
    return digest_value(workspace.digests.of(own))


def model_digest(trained: Artifact) -> str:
    """`folder_digest` of its model, from the manifest alone."""
    paths = sorted(path for path in map(Path, trained.files) if path.parts[0] == MODEL and path.name not in RECORDS)
    return digest_value([trained.files[path.as_posix()] for path in paths])


def parent_of(trained: Artifact) -> Artifact | None:
    """The model that it was fine-tuned from, if that is in the same workspace."""
    digest = trained.identity.inputs.get("train.init_from")
    models = workspace_of(trained).store.all("train") if digest else []
    # Fine-tuning that changed nothing gives a model with its parent's digest.
    others = (one for one in models if one.identity.inputs.get("train.init_from") != digest)
    return next((one for one in others if model_digest(one) == digest), None)


def lineage(trained: Artifact | None) -> Iterator[Artifact]:
    while trained:
        yield trained
        trained = parent_of(trained)
