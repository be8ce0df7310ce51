"""The `train` section: whatever settings the generators declare, and two of the stage's own."""

from dataclasses import fields
from typing import Any, get_type_hints

from pydantic import Field, create_model

from vqg.tasks.step import Settings
from vqg_models.generators.named import all_generators


def _declared() -> dict[str, Any]:
    declared: dict[str, Any] = {}
    for kind in dict.fromkeys(map(type, all_generators().values())):
        types = get_type_hints(kind)
        for field in fields(kind):
            if "meaning" in field.metadata:
                optional = Field(None, description=field.metadata["meaning"], **field.metadata["limits"])
                declared.setdefault(field.name, (types[field.name] | None, optional))
    return declared


_GeneratorSettings: Any = create_model("GeneratorSettings", __base__=Settings, **_declared())


class TrainSettings(_GeneratorSettings):
    """A setting left null keeps each model's own value. Each model takes only those that it has."""

    init_from: str | None = None
    """Fine-tune this model: anything that `--model` takes, such as a name, an id or a folder. Its backbone is used."""
    track_samplers: bool = False
    """Score the model's samplers on 50 validation photographs every second epoch, for the report."""
