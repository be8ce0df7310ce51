"""What generators, judges, selectors and metrics have in common: typed settings, a version, and plug-ins."""

from collections.abc import Mapping
from dataclasses import Field, asdict, dataclass, field, fields, replace
from importlib.metadata import entry_points
from typing import Any, ClassVar, Self, TypeVar

from vqg_models.errors import VqgError

T = TypeVar("T")


@dataclass(frozen=True)
class Part:
    """Its fields are its settings. They and its version enter the key of each step that uses it."""

    version: ClassVar[int] = 1  # Raise it whenever the same settings would give another output.

    def settings(self) -> dict[str, Any]:
        return asdict(self)

    def identity(self, prefix: str) -> dict[str, Any]:
        return {f"{prefix}.{name}": value for name, value in {"version": self.version, **self.settings()}.items()}

    def settable(self) -> dict[str, Field[Any]]:
        """The fields that were made with `setting`."""
        return {one.name: one for one in fields(self) if "meaning" in one.metadata}

    def configured(self, given: Mapping[str, Any]) -> Self:
        """With those of a user's settings that are its own."""
        return replace(self, **{name: given[name] for name in self.settable() if name in given})

    def restored(self, stored: Mapping[str, Any]) -> Self:
        """With the settings that JSON has kept."""
        own = {one.name: stored[one.name] for one in fields(self) if one.name in stored}
        return replace(self, **{name: tuple(one) if isinstance(one, list) else one for name, one in own.items()})


def setting(default: T, meaning: str, *, fixed: bool = False, **limits: float) -> T:
    """A field that users may set in a model's definition, and for a generator as `train.NAME` too.

    `limits` are among ge, gt, le and lt. A `fixed` one cannot change in fine-tuning.
    """
    return field(default=default, metadata={"meaning": meaning, "fixed": fixed, "limits": limits})


def with_plug_ins(built_in: Mapping[str, T], group: str, kind: type) -> dict[str, T]:
    """Our own parts by name, then those that installed packages list as entry points of `group`."""
    parts = dict(built_in)
    for entry in sorted(entry_points(group=group), key=lambda entry: entry.name):
        plug_in = f"The plug-in '{entry.name}' ({entry.value}, in {group})"
        if entry.name in parts:
            raise VqgError(f"{plug_in} has a name that is taken. Rename or uninstall it.")
        try:
            part = entry.load()()
        except Exception as error:  # Someone else's code may raise anything.
            raise VqgError(f"{plug_in} cannot be loaded: {error!r}. Mend or uninstall it.") from error
        if not isinstance(part, kind):
            raise VqgError(f"{plug_in} must be a subclass of vqg.plugins.{kind.__name__}.")
        parts[entry.name] = part  # type: ignore[assignment]
    return parts
