"""Where a run's data comes from: a folder, a user's table, the demo's drawings or downloads."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import Field, field_validator

from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace, remote_scheme
from vqg.tasks.merge.library import Library
from vqg.tasks.merge.records import Record, first_by_hash
from vqg.tasks.readers.hub import tables_in
from vqg.tasks.readers.own import OwnTable, read_own
from vqg.tasks.readers.release import SYNTHETIC_MARK, read_release, scan
from vqg.tasks.step import Settings
from vqg_models.errors import VqgError


class DataSettings(Settings):
    path: Path | None = None
    """Your own table, a Hugging Face folder, or a folder of VQA, VQG and COCO files. `--data` sets it."""
    image_column: str | None = None
    """The header of your table's column of pictures. By default, one of the usual names."""
    question_column: list[str] | None = None
    """The header of its column of questions, or the headers of several."""
    caption_column: list[str] | None = None
    """The same for its captions. `none` ignores them."""
    split_column: str | None = None
    """The header of its column of splits. `none` ignores it."""
    scenes: int | None = Field(None, ge=60, le=200_000)
    """Draw this many synthetic scenes in place of downloading."""
    max_images: int | None = Field(None, ge=1)
    """Use at most this many photographs, over all splits, chosen by a hash of their ids."""
    vqa_val_share: float = Field(0.06, ge=0, le=0.4)
    """Share of VQA's photographs held out for validation."""
    vqa_test_share: float = Field(0.06, ge=0, le=0.4)
    """Share of VQA's photographs held out for test."""
    phash_distance: int = Field(8, ge=0, le=11)
    """Two pictures whose 64-bit perceptual hashes differ in no more bits than this are compared pixel by pixel."""

    @field_validator("path")
    @classmethod
    def _is_local(cls, path: Path | None) -> Path | None:
        if path and (scheme := remote_scheme(path)):
            raise VqgError(
                f"--data must be on this machine, and {scheme}:// addresses are not read. Copy or mount the data "
                "here, and give that path. A local table may still list its pictures by http(s) address."
            )
        return path

    def own_table(self) -> OwnTable | None:
        """The user's own data, unless the run is on the public datasets."""
        if self.path is None or not self.path.exists() or (self.path.is_dir() and not tables_in(self.path)):
            return None
        columns = {role: getattr(self, f"{role}_column") for role in ("image", "question", "caption", "split")}
        return read_own(self.path, columns)

    def library(self, workspace: Workspace) -> Library:
        if self.path and not self.path.is_dir():
            return Library(workspace, self.path.parent)
        return Library(workspace, self.path)


@dataclass
class Source:
    """The data as it lies on disk now."""

    settings: DataSettings
    listings: list[Path]
    locations: dict[str, str]  # By image id.
    failures: dict[str, str]  # Why a download is not among them.
    table: OwnTable | None = None
    synthetic: bool = False
    has_ledger: bool = False

    @cached_property
    def records(self) -> list[Record]:
        if self.table:
            return self.table.records
        return read_release(self.listings, self.settings.vqa_val_share, self.settings.vqa_test_share)

    def name_of(self, listing: Path) -> str:
        """A Hugging Face folder has a table of one name in each split's folder."""
        if self.table and self.table.path.is_dir():
            return listing.relative_to(self.table.path).as_posix()
        return listing.name

    def is_missing(self, image_id: str) -> bool:
        """A download that the cap left unasked for is not missing."""
        if self.has_ledger and self.settings.max_images is not None:
            return image_id in self.failures
        return image_id not in self.locations

    def chosen(self) -> dict[str, str]:
        """The locations that this run may read."""
        if self.settings.max_images is None:
            return self.locations
        present = {record.image_id for record in self.records} & self.locations.keys()
        return {image_id: self.locations[image_id] for image_id in first_by_hash(present, self.settings.max_images)}


def open_source(settings: DataSettings, workspace: Workspace, fetched: Artifact | None) -> Source:
    if settings.path and not settings.path.exists():
        raise VqgError(f"--data {settings.path} does not exist.")
    if table := settings.own_table():
        locations = {image_id: f"data:{file}" for image_id, file in table.files.items()}
        source = Source(settings, table.tables, locations, {}, table)
    elif settings.path:
        source = _release(settings, settings.path, "data:")
    else:
        assert fetched is not None
        root = fetched / "release"
        source = _release(settings, root, f"workspace:{root.relative_to(workspace.root).as_posix()}/")
    if fetched and "ledger.parquet" in fetched.files:
        from vqg.storage.parquet import read_rows

        source.has_ledger = True
        for row in read_rows(fetched / "ledger.parquet"):
            if row["outcome"] == "ok":
                source.locations[row["image_id"]] = row["location"]
            else:
                source.failures[row["image_id"]] = row["detail"]
    return source


def _release(settings: DataSettings, root: Path, base: str) -> Source:
    listings, files = scan(root)
    locations = {image_id: base + file for image_id, file in files.items()}
    return Source(settings, listings, locations, {}, synthetic=(root / SYNTHETIC_MARK).exists())
