"""Where a run's data comes from: a folder, a user's table, the demo's drawings or downloads."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import Field

from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.merge.library import Library
from vqg.tasks.merge.records import Record, first_by_hash
from vqg.tasks.readers.own import OwnTable, read_own
from vqg.tasks.readers.release import SYNTHETIC_MARK, read_release, scan
from vqg.tasks.step import Settings
from vqg_models.errors import VqgError


class DataSettings(Settings):
    path: Path | None = None
    """A folder of VQA, VQG and COCO files, or your own table. `--data` sets it. Without it the data is downloaded."""
    scenes: int | None = Field(None, ge=60, le=200_000)
    """Draw this many synthetic scenes in place of downloading."""
    max_images: int | None = Field(None, ge=1)
    """Use at most this many photographs, over all splits, chosen by a hash of their ids."""
    vqa_val_share: float = Field(0.06, ge=0, le=0.4)
    """Share of VQA's photographs held out for validation."""
    vqa_test_share: float = Field(0.06, ge=0, le=0.4)
    """Share of VQA's photographs held out for test."""
    phash_distance: int = Field(8, ge=0, le=11)
    """Two pictures whose 64-bit perceptual hashes differ in no more bits than this are the same photograph."""

    @property
    def is_table(self) -> bool:
        return self.path is not None and not self.path.is_dir()

    def library(self, workspace: Workspace) -> Library:
        return Library(workspace, self.path.parent if self.path and self.is_table else self.path)


@dataclass
class Source:
    """The data as it lies on disk now."""

    settings: DataSettings
    listings: list[Path]
    locations: dict[str, str]  # By image id.
    failures: dict[str, str]  # Why a download is not among them.
    table: OwnTable | None = None
    synthetic: bool = False

    @cached_property
    def records(self) -> list[Record]:
        if self.table:
            return self.table.records
        return read_release(self.listings, self.settings.vqa_val_share, self.settings.vqa_test_share)

    def chosen(self) -> dict[str, str]:
        """The locations that this run may read."""
        if self.settings.max_images is None:
            return self.locations
        present = {record.image_id for record in self.records} & self.locations.keys()
        return {image_id: self.locations[image_id] for image_id in first_by_hash(present, self.settings.max_images)}


def open_source(settings: DataSettings, workspace: Workspace, fetched: Artifact | None) -> Source:
    if settings.path and not settings.path.exists():
        raise VqgError(f"--data {settings.path} does not exist.")
    if settings.path and settings.is_table:
        table = read_own(settings.path)
        source = Source(
            settings, [settings.path], {key: f"data:{file}" for key, file in table.files.items()}, {}, table
        )
    else:
        root = settings.path or (fetched / "release" if fetched else None)
        assert root is not None
        base = "data:" if settings.path else f"workspace:{root.relative_to(workspace.root).as_posix()}/"
        listings, files = scan(root)
        source = Source(settings, listings, {key: base + file for key, file in files.items()}, {})
        source.synthetic = (root / SYNTHETIC_MARK).exists()
    if fetched and "ledger.parquet" in fetched.files:
        from vqg.storage.parquet import read_rows

        for row in read_rows(fetched / "ledger.parquet"):
            if row["outcome"] == "ok":
                source.locations[row["image_id"]] = row["location"]
            else:
                source.failures[row["image_id"]] = row["detail"]
    return source
