"""The workspace's results, as their manifests give them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from vqg.storage.ledger import Ledger
from vqg.storage.store import Artifact
from vqg.storage.workspace import Workspace, workspace_of
from vqg.tasks.champions.data import data_name, version_of
from vqg.tasks.champions.record import all_data, short_id
from vqg.tasks.older_formats.results import todays_card, todays_facts
from vqg.tasks.score.cards import LABELLING, read_scorecard
from vqg.tasks.train.learned import MODEL, parent_of
from vqg_models.metrics.scorecard import Scorecard
from vqg_models.photograph import encoder_folder
from vqg_models.vision.spec import WEIGHTS_STEM

TableKey = tuple[str, str, str, str | None]


@dataclass(frozen=True)
class Result:
    """One system's scores on one dataset's split."""

    model: str
    sampler: str | None
    seed: int | None
    dataset: str
    split: str
    n_images: int
    n_listed: int
    captions: str | None
    control: str | None
    signature: str
    intervals: dict[str, list[float] | None]  # None where the photographs are too few.
    photographs: str  # A digest of them and their references.
    data: str | None
    model_id: str | None
    run_id: str | None
    scores: dict[str, float]
    scored: Artifact
    settings: dict[str, Any]  # Whatever may tell it from others of its name.
    lacking: Sequence[str] = ()  # The photographs that got no question.
    stale: Sequence[str] = ()  # The metrics that are left out until it is scored again.
    judge: str | None = None  # The chat model that labelled its questions.
    labelling: str | None = None  # The signature of that work.
    self_judged: bool = False  # Whether the judge helped to write or to choose them.
    n_labelled: int = 0  # Photographs.
    unlabelled: Sequence[str] = ()  # Those whose labelling failed.
    against: str | None = None
    against_seed: int | None = None
    differences: dict[str, list[Any]] | None = None  # [difference, low, high]. Empty if it was sought and has no rival.

    @property
    def id(self) -> str:
        return short_id(self.scored.address)

    @property
    def table(self) -> TableKey:
        """Results that share this were scored on the same photographs."""
        return self.dataset, self.split, self.photographs, self.data

    @property
    def cider(self) -> float:
        """Rounded, so that two scorings of the same questions are equal. The references themselves have none."""
        return round(self.scores.get("cider", 0), 6)

    def card(self) -> Scorecard:
        return todays_card(self.scored, read_scorecard(self.scored, self.dataset, self.split, self.control))

    def as_row(self) -> dict[str, Any]:
        """What JSON and CSV show."""
        first = ("model", "sampler", "seed", "dataset", "split", "n_images", "n_listed", "captions", "control")
        last = ("signature", "intervals", "photographs", "data", "model_id", "run_id")
        row = {name: getattr(self, name) for name in first} | self.scores | {name: getattr(self, name) for name in last}
        row |= {name: value for name, value in (("lacking", self.lacking), ("stale", self.stale)) if value}
        if self.judge:
            row |= {name: getattr(self, name) for name in LABELLING}
        if self.differences is not None:
            row |= {"against": self.against, "against_seed": self.against_seed, "differences": self.differences or None}
        return row


def result_key(scored: Artifact, dataset: str) -> str:
    return f"{scored.address}/{scored.digest[:12]}/{dataset}"


def results_in(artifacts: Iterable[Artifact], run_ids: dict[str, str] | None = None) -> list[Result]:
    """In the artifacts' order. A result that was scored several times counts once, or once for each judge."""
    scores = list(artifacts)
    if not scores:
        return []
    workspace = workspace_of(scores[0])
    known = all_data(workspace)
    results: dict[object, dict[str | None, Result]] = {}
    for scored in map(todays_facts, scores):
        trained, settings = scored.facts.get("train"), _settings(workspace, scored)
        labels: dict[str, Any] = {"data": data_name(known, scored), "model_id": short_id(trained) if trained else None}
        for values in scored.facts["results"]:
            fields = {name: value for name, value in values.items() if name not in values["intervals"]} | labels
            fields["scores"] = {name: values[name] for name in values["intervals"]}
            fields["run_id"] = (run_ids or {}).get(result_key(scored, values["dataset"]))
            result = Result(**fields, scored=scored, settings=settings)
            system = result.model, result.sampler, result.captions, result.control, result.signature, result.cider
            twins = results.setdefault((result.table, system, trained, settings.get("generate.premise_check")), {})
            twins.setdefault(result.labelling, result)
    return [one for twins in results.values() for one in twins.values() if one.judge or len(twins) == 1]


def all_results(workspace: Workspace) -> list[Result]:
    """Newest first."""
    return results_in(workspace.store.all("score"), Ledger.everywhere(workspace))


def _settings(workspace: Workspace, scored: Artifact) -> dict[str, Any]:
    settings = {"data": version_of(scored)[:6]} | scored.facts.get("settings", {})
    if trained := workspace.store.at(scored.facts.get("train", "")):
        settings |= model_settings(trained)
        if generated := workspace.store.at(scored.facts["generate"]):
            settings["generate.premise_check"] = "judge.version" in generated.identity.settings
    return settings


def model_settings(trained: Artifact) -> dict[str, Any]:
    """Its key's settings, and those that enter the key only through a digest."""
    settings = {name: value for name, value in trained.identity.settings.items() if name != "seed"}
    settings |= {"features": trained.facts["features"], "data": version_of(trained)[:6]}
    for encoder in ("features", "place"):
        start = (encoder_folder(trained / MODEL, encoder) / WEIGHTS_STEM).relative_to(trained.path).as_posix()
        for digest in (digest for name, digest in trained.files.items() if name.startswith(start)):
            file = trained.facts.get("weights", {}).get(encoder, "")
            settings[f"{encoder}.weights"] = f"{file} {digest[:6]}".strip()
    if origin := trained.identity.inputs.get("train.init_from"):
        parent = parent_of(trained)
        outside = f"{trained.facts.get('parent', '')} {origin[:6]}".strip()
        settings["train.init_from"] = short_id(parent.address) if parent else outside
    return settings
