"""Where a run's data comes from: a folder, a user's table, the demo's drawings or downloads."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from vqg.storage.parquet import read_rows
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace, remote_scheme
from vqg.tasks.merge.library import Library
from vqg.tasks.merge.records import Record, first_by_hash
from vqg.tasks.readers.own import ROLES, OwnTable, common_folder, read_own
from vqg.tasks.readers.release import SYNTHETIC_MARK, read_release, scan
from vqg.tasks.step import Settings
from vqg_models.errors import VqgError


class DataSettings(Settings):
    path: Path | tuple[Path, ...] | None = None
    """Your own table, a Hugging Face folder, a list of those, or a folder of VQA, VQG and COCO. `--data` sets it."""
    encoding: str | None = None
    """The encoding of the run's text tables, such as `cp1252`, if they are not UTF-8 or UTF-16."""
    style: Literal["natural", "literal"] = "natural"
    """The style of your questions where no column gives one. A `literal` one is answered by the picture."""
    image_column: str | None = None
    """The header of your table's column of pictures. By default, one of the usual names."""
    question_column: list[str] | None = None
    """The header of its column of questions, or the headers of several."""
    caption_column: list[str] | None = None
    """The same for its captions. `none` ignores them."""
    split_column: str | None = None
    """The header of its column of splits. `none` ignores it."""
    style_column: str | None = None
    """The same for its styles."""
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
    def _is_local(cls, given: Path | tuple[Path, ...] | None) -> Path | tuple[Path, ...] | None:
        for path in _listed(given):
            if scheme := remote_scheme(path):
                raise VqgError(
                    f"--data must be on this machine, and {scheme}:// addresses are not read. Copy or mount the data "
                    "here, and give that path. A local table may still list its pictures by http(s) address."
                )
        return given[0] if isinstance(given, tuple) and len(given) == 1 else given or None

    @property
    def paths(self) -> list[Path]:
        return _listed(self.path)

    def own_table(self) -> OwnTable | None:
        """The user's own data, unless the run is on the public datasets."""
        if not self.paths or not all(path.exists() for path in self.paths):
            return None
        columns = {role.name: getattr(self, f"{role.name}_column") for role in ROLES}
        return read_own(self.paths, columns, self.style, self.encoding)

    def library(self, workspace: Workspace) -> Library:
        return Library(workspace, common_folder(self.paths) if self.paths else None)


def _listed(given: Path | tuple[Path, ...] | None) -> list[Path]:
    return [given] if isinstance(given, Path) else list(given or ())


@dataclass
class Source:
    """The data as it lies on disk now."""

    settings: DataSettings
    listings: dict[str, Path]  # The files of questions and captions, by name.
    locations: dict[str, str]  # By image id.
    failures: dict[str, str]  # Why a download is not among them.
    table: OwnTable | None = None
    synthetic: bool = False
    has_ledger: bool = False

    @cached_property
    def records(self) -> list[Record]:
        if self.table:
            return self.table.records
        return read_release([*self.listings.values()], self.settings.vqa_val_share, self.settings.vqa_test_share)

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
    for path in settings.paths:
        if not path.exists():
            raise VqgError(f"--data {path} does not exist.")
    if table := settings.own_table():
        locations = {file: f"data:{file}" for file in table.files}
        source = Source(settings, table.tables, locations, {}, table)
    elif settings.paths:
        source = _release(settings, settings.paths[0], "data:")
    else:
        assert fetched is not None
        root = fetched / "release"
        source = _release(settings, root, f"workspace:{root.relative_to(workspace.root).as_posix()}/")
    if fetched and "ledger.parquet" in fetched.files:
        source.has_ledger = True
        for row in read_rows(fetched / "ledger.parquet"):
            if row["outcome"] == "ok":
                source.locations[row["image_id"]] = row["location"]
            else:
                source.failures[row["image_id"]] = row["detail"]
    return source


def _release(settings: DataSettings, root: Path, base: str) -> Source:
    found, files = scan(root)
    listings = {path.name: path for path in found}
    locations = {image_id: base + file for image_id, file in files.items()}
    return Source(settings, listings, locations, {}, synthetic=(root / SYNTHETIC_MARK).exists())
