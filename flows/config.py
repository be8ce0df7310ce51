"""The one typed configuration of a run, and how presets, files and overrides make it."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Self, get_args, get_origin

import yaml
from pydantic import BaseModel, Field, field_validator, model_validator
from pydantic.fields import FieldInfo

from vqg.flows.definitions import CONTROLS, Definitions, with_members
from vqg.tasks.exemplars import ExemplarSettings
from vqg.tasks.features.settings import FeatureSettings
from vqg.tasks.fetch.settings import FetchSettings
from vqg.tasks.generate.scope import CaptionChoice
from vqg.tasks.generate.step import GenerateSettings
from vqg.tasks.merge.sources import DataSettings
from vqg.tasks.readers.tables import read_text
from vqg.tasks.score.step import ScoreSettings
from vqg.tasks.step import Device, Settings
from vqg.tasks.train.settings import TrainSettings
from vqg.tasks.vocab import VocabSettings
from vqg_models.chat.address import chat_address
from vqg_models.errors import VqgError, unknown
from vqg_models.generators.named import all_generators
from vqg_models.gpus import has_gpu

PRESETS = {path.stem: path for path in sorted((Path(__file__).parent / "presets").glob("*.yaml"))}
ON_CPU = "on_cpu."  # A file's defaults for a machine without a GPU.
SYSTEM, DEFINE, SERVER = "systems.", "define.", "servers."
_PATHS = ("data.path", "features.weights", "place.weights")
_FOR_MODELS = ("captions", "define.", "exemplars.", "features.", "generate.premise_check", "place.", "train.", "vocab.")
Data = Path | str | Sequence[Path | str] | None


class Config(Settings):
    name: str = Field("run", pattern=r"^[\w. -]{1,80}$")
    """Names the run in MLflow and the report. By default the preset's or the file's name."""
    models: list[str] = Field(["vae"])
    """The models to train: kinds of model, or names from `define`."""
    define: dict[str, Any] = Field({})
    """`define.NAME.SETTING` gives [one model](models.md#naming-your-own) its own kind, settings and judge."""
    systems: dict[Annotated[str, Field(pattern=r"^\w[\w.-]{0,59}$")], Path] = Field({})
    """`systems.NAME=FILE` scores another system's questions as the model NAME."""
    servers: dict[str, str] = Field({})
    """`servers.NAME=URL` has the chat model NAME on that [server](servers.md). Any other is loaded here."""
    seeds: list[Annotated[int, Field(ge=0, lt=2**31)]] = Field([0], min_length=1)
    """Each model is trained and sampled once for each."""
    captions: CaptionChoice = "auto"
    """What caption-reading models get. `auto`: human ones for a dataset where half its photographs have one."""
    device: Device = "auto"
    """Where features, training and generation run."""
    data: DataSettings = DataSettings()
    fetch: FetchSettings = FetchSettings()
    features: FeatureSettings = FeatureSettings()
    place: FeatureSettings = FeatureSettings(backbone="resnet18")
    vocab: VocabSettings = VocabSettings()
    exemplars: ExemplarSettings = ExemplarSettings()
    train: TrainSettings = TrainSettings()
    generate: GenerateSettings = GenerateSettings()
    score: ScoreSettings = ScoreSettings()

    @field_validator("servers", mode="before")
    @classmethod
    def _check_servers(cls, servers: Any) -> Any:
        """Before anything is saved or quoted, since a pasted address may hold a secret."""
        for address in servers.values() if isinstance(servers, dict) else ():
            chat_address(str(address))
        return servers

    @model_validator(mode="after")
    def _check_systems(self) -> Self:
        if not self.models and not self.systems:
            raise VqgError("There is nothing to score. Name some models, or a file with systems.NAME=FILE.")
        for name in self.systems:
            if name in all_generators() or name in CONTROLS:
                raise VqgError(f"systems.{name}: that is the name of one of vqg's own. Choose another.")
            if name in self.definitions.names:
                raise VqgError(f"systems.{name}: a model under `define` has that name. Choose another.")
        return self

    @property
    def definitions(self) -> Definitions:
        shared = self.train.model_dump(exclude_none=True) | self.vocab.model_dump(exclude_none=True)
        return Definitions(self.define, shared, self.servers)

    def unread(self) -> set[str]:
        """The names of the settings that are for models, and that none of these reads."""
        models = [self.definitions.recipe(name) for name in self.models]
        read = {"train.init_from", "train.track_samplers"} if models else set()
        if any(model.judge for model in models):
            read.add("generate.premise_check")
        for recipe in (recipe for model in models for recipe in with_members(model)):
            needs = recipe.generator.needs
            read |= {f"{DEFINE}{recipe.name}.", *(f"{encoder}." for encoder in needs.encoders)}
            read |= {
                name for name, is_read in (("exemplars.", needs.exemplars), ("captions", needs.captions)) if is_read
            }
            for name in recipe.generator.settable():
                if f"{recipe.name}.{name}" not in self.define:
                    read |= {f"train.{name}", f"vocab.{name}"}
        sections = tuple(name for name in read if name.endswith("."))
        names = [*_DECLARED, *(DEFINE + key for key in self.define)]
        return {
            name for name in names if name.startswith(_FOR_MODELS) and not (name in read or name.startswith(sections))
        }

    def saved(self) -> dict[str, Any]:
        """What is kept with a run and logged. It has no setting that no model reads, and no mirror's password."""
        values = self.model_dump(mode="json")
        for key in self.unread():
            section, _, name = key.partition(".")
            if section == "define":
                del values[section][name]
            elif name:
                values[section][name] = _DEFAULTS[key]
            else:
                values[key] = _DEFAULTS[key]
        for name, address in values["fetch"].items():
            if isinstance(address, str):
                values["fetch"][name] = re.sub(r"//[^/]*@", "//", address)
        return values


def all_settings(section: BaseModel, prefix: str = "") -> Iterator[tuple[str, FieldInfo, Any]]:
    """Each setting's dotted name, declaration and value."""
    for name, declared in type(section).model_fields.items():
        if isinstance(value := getattr(section, name), BaseModel):
            yield from all_settings(value, f"{prefix}{name}.")
        else:
            yield prefix + name, declared, value


_DECLARED = {name: declared for name, declared, _ in all_settings(Config())}
_DEFAULTS = {name: value for name, _, value in all_settings(Config())}


def load_config(source: str, overrides: Sequence[str] = (), data: Data = None) -> Config:
    """`source` is a preset or a YAML file, which may build on a preset with `preset: NAME`."""
    return load_configs(source, [overrides], data)[0]


def load_configs(source: str, variants: Sequence[Sequence[str]], data: Data) -> list[Config]:
    """One for each list of overrides. They are one run, in which some model must read each of the user's settings."""
    preset, file = _from_source(source)
    configs, chosen = [], set[str]()
    for overrides in variants:
        given = _from_overrides(overrides)
        configs.append(_config(preset | file | given, data))
        own = given if "models" in given else file | given  # A file's settings may be for the models that it named.
        values = {name: value for name, _, value in all_settings(configs[-1])}
        chosen |= {name for name in own if name not in values or values[name] != _DEFAULTS[name]}
    if unread := sorted(chosen.intersection(*(config.unread() for config in configs))):
        models = ", ".join(dict.fromkeys(name for config in configs for name in config.models)) or "none"
        raise VqgError(
            f"No model of this run ({models}) reads {', '.join(unread)}. Leave that out, or name other models."
        )
    return configs


def _from_overrides(overrides: Sequence[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise VqgError(f"'{override}' is not a setting. Write key=value, as in train.epochs=3.")
        structured = text.startswith(("[", "{")) or text in ("null", "~")
        values |= _flat({key.strip(): _yaml(text, override) if structured else text}, Path.cwd())
    return values


def _config(values: dict[str, Any], data: Data) -> Config:
    bounds = {key.removeprefix(ON_CPU): values.pop(key) for key in list(values) if key.startswith(ON_CPU)}
    device = values.get("device", "auto")
    if bounds and (device == "cpu" or (device == "auto" and not has_gpu())):
        values = bounds | values
    if data not in (None, [], ()):
        values |= _flat({"data.path": data}, Path.cwd())
    nested: dict[str, Any] = {"place": {"backbone": Config().place.backbone}}
    for key, value in values.items():
        section, _, name = key.partition(".")
        if name:
            nested.setdefault(section, {})[name] = value
        else:
            nested[key] = value
    return Config.checked(nested)


def _from_source(source: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values that a preset gives, and those that the user's file does."""
    path = PRESETS.get(source, Path(source).expanduser())
    if not path.is_file() and path.suffix.lower() not in (".yaml", ".yml"):
        raise unknown("preset", source, PRESETS)
    document = _yaml(read_text(path), path) or {}
    if not isinstance(document, dict):
        raise VqgError(f"{path} must hold settings as `key: value` lines.")
    if (base := document.pop("preset", None)) is not None and str(base) not in PRESETS:
        raise unknown("preset", str(base), PRESETS)
    inherited = _from_source(base)[0] if base else {}
    name = "".join(character if character.isalnum() else "-" for character in path.stem[:80])
    own = {"name": name} | _flat(document, path.resolve().parent)
    return (inherited | own, {}) if source in PRESETS else (inherited, own)


def _yaml(text: str, where: object) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise VqgError(f"{where} is not valid YAML: {' '.join(str(error).split())}") from None


def _flat(document: dict[Any, Any], folder: Path, prefix: str = "") -> dict[str, Any]:
    """Values by dotted name, with paths made absolute from `folder`."""
    values: dict[str, Any] = {}
    for name, value in document.items():
        key = f"{prefix}{name}"
        if f"{key}." == ON_CPU and isinstance(value, dict):
            values |= {ON_CPU + inner: one for inner, one in _flat(value, folder).items()}
            continue
        if key.startswith(SYSTEM):
            values[key] = _absolute(key, value, folder)
            continue
        is_definition = key.startswith(DEFINE) and key.count(".") > 1
        if key.startswith(SERVER) or (is_definition and not isinstance(value, dict)):
            values[key] = value
            continue
        if key not in _DECLARED or key in ("systems", "define", "servers"):
            if key in ("server", "servers") and not isinstance(value, dict):
                raise VqgError("A server is given for a model's name, as in servers.NAME=URL.")
            if not isinstance(value, dict):
                raise unknown("setting", key, _DECLARED)
            values |= _flat(value, folder, f"{key}.")
            continue
        kind = _DECLARED[key].annotation
        if key == "data.path" and isinstance(value, list | tuple) and value:
            paths = list(dict.fromkeys(_absolute(key, one, folder) for one in value))
            value = paths if len(paths) > 1 else paths[0]
        elif key in _PATHS and value is not None:
            value = _absolute(key, value, folder)
        elif list in map(get_origin, (kind, *get_args(kind))) and not isinstance(value, list | None):
            value = [part.strip() for part in str(value).split(",")]
        values[key] = value
    return values


def _absolute(key: str, value: Any, folder: Path) -> Path:
    if value is None or not str(value).strip():
        raise VqgError(f"{key} is empty. Give a path.")
    return (folder / Path(str(value)).expanduser()).absolute()
