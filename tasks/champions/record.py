"""champions.json, and who the champions are by it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict

from vqg.storage.errors import StorageError
from vqg.storage.files import locked, read_json, write_json
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace
from vqg.tasks.champions.data import DRAWINGS, Data, trained_models, version_of
from vqg.tasks.older_formats.champions import champions_entry, champions_without_record
from vqg.tasks.train.learned import lineage

ID_LENGTH = 8
OUTDATED = "learned from rows since deleted or corrected"


def short_id(address: str) -> str:
    return address.rpartition("/")[2][:ID_LENGTH]


def label(trained: Artifact) -> str:
    return f"{trained.facts['model']} {short_id(trained.address)}"


def all_data(workspace: Workspace) -> list[Data]:
    """The latest run's first. This writes nothing."""
    if not workspace.champions.exists():
        return champions_without_record(workspace)
    try:
        return [Data(**champions_entry(values)) for values in read_json(workspace.champions)]
    except (ValueError, TypeError, KeyError):
        raise StorageError(
            f"{workspace.champions} is damaged. Delete it, and the champions are chosen again from the stored scores."
        ) from None


@contextmanager
def changing(workspace: Workspace) -> Iterator[list[Data]]:
    """The record, which is saved when the block ends."""
    with locked(workspace.locks / "champions", "choosing the champion"):
        known = all_data(workspace)
        yield known
        write_json(workspace.champions, [asdict(data) for data in known])


class Champions:
    """A champion is the promoted model, or else the first in its data's ranking that is not outdated."""

    def __init__(self, workspace: Workspace, known: list[Data] | None = None) -> None:
        self.known = all_data(workspace) if known is None else known
        self.models = {one.address: one for one in trained_models(workspace)}
        corrected = {version for data in self.known for version in data.corrected}
        self.outdated = {
            address
            for address, trained in self.models.items()
            if corrected
            and not trained.facts.get("untrained")
            and any(version_of(one) in corrected for one in lineage(trained))
        }

    def ranked(self, data: Data, name: str | None = None) -> list[Artifact]:
        """Its models of this name, or of all, with the promoted one first."""
        models = (self.models[one] for one in (data.promoted, *data.ranking) if one in self.models)
        return [one for one in models if name in (None, one.facts["model"])]

    def first_usable(self, models: Iterable[Artifact]) -> Artifact | None:
        barred = self.outdated - {data.promoted for data in self.known}
        return next((one for one in models if one.address not in barred), None)

    def of(self, data: Data, name: str | None = None) -> Artifact | None:
        return self.first_usable(self.ranked(data, name))

    def latest(self, name: str | None = None) -> Data | None:
        """The latest data that has a model, of this name or of any. Drawings come last, and only by name."""
        real = [data for data in self.known if data.kind != DRAWINGS]
        drawn = [data for data in self.known if data.kind == DRAWINGS and name]
        return next((data for data in real + drawn if self.ranked(data, name)), None)

    def describe(self, data: Data) -> list[str]:
        """Who the champion is and why, and which names have none."""
        names = dict.fromkeys(one.facts["model"] for one in self.ranked(data))
        lines = [
            f"{data.name} has no champion {name}: each such model {OUTDATED}. Train one again."
            for name in names
            if not self.of(data, name)
        ]
        if champion := self.of(data):
            command = "vqg ask" if data is self.latest() else f"vqg ask --model {data.name}"
            why = self._why(data, champion.address)
            lines.append(f"The champion of {data.name} is {label(champion)}: {why}. `{command}` uses it.")
        return lines

    def _why(self, data: Data, champion: str) -> str:
        if champion == data.promoted:
            although = f", although it {OUTDATED}" if champion in self.outdated else ""
            return f"it is promoted until `vqg promote --lift`{although}"
        first = data.ranking[0]
        if first == champion:
            return data.reason
        return f"it takes over from {short_id(first)}, which {OUTDATED if first in self.models else 'is gone'}"
