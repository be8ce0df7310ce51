"""The settings that generators and judges declare, checked: for the `train` section, and for a model's definition."""

from collections.abc import Iterable, Mapping
from typing import Any, get_type_hints

from pydantic import Field, create_model

from vqg.tasks.step import Settings
from vqg_models.errors import VqgError, unknown
from vqg_models.generators.named import all_generators
from vqg_models.parts import Part


def _declared(parts: Iterable[Part]) -> dict[str, Any]:
    declared: dict[str, Any] = {}
    for part in {type(part): part for part in parts}.values():
        types = get_type_hints(type(part))
        for name, field in part.settable().items():
            optional = Field(None, description=field.metadata["meaning"], **field.metadata["limits"])
            declared.setdefault(name, (types[name] | None, optional))
    return declared


def checked(part: Part, given: Mapping[str, Any], where: str) -> dict[str, Any]:
    """A user's values for one part's settings, in their right types."""
    if not given:
        return {}
    for name in given.keys() - part.settable().keys():
        raise unknown("setting", f"{where}.{name}", (f"{where}.{own}" for own in part.settable()))
    own = create_model("Own", __base__=Settings, **_declared([part]))
    return own.checked(given, f"{where}.").model_dump(exclude_none=True)


class _Shares(Settings):
    share: float = Field(gt=0)


def checked_shares(given: Mapping[str, Any], where: str) -> tuple[tuple[str, float], ...]:
    if "" in given:
        raise VqgError(f"{where} needs a share for each member, as in {where}.best=0.5.")
    return tuple((name, _Shares.checked({"share": one}, f"{where}.{name}: ").share) for name, one in given.items())


_shared = _declared(all_generators().values())
del _shared["min_count"]  # It is vocab.min_count.
_GeneratorSettings: Any = create_model("GeneratorSettings", __base__=Settings, **_shared)


class TrainSettings(_GeneratorSettings):
    """A setting left null keeps each model's own value. Each model takes only those that it has."""

    init_from: str | None = None
    """Fine-tune this model: anything that `--model` takes, such as a name, an id or a folder. Its backbone is used."""
    track_samplers: bool = False
    """Score the model's samplers on 50 validation photographs every second epoch, for the report."""
