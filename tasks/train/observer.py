"""Watches a training: sample questions and a line for each epoch, and the tracked samplers' scores."""

import logging
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from vqg.storage.files import read_json, write_json
from vqg.tasks.merge.records import stable_fraction
from vqg.tasks.train.data import RunData
from vqg_models.generators.generator import Generator
from vqg_models.generators.proposer import Proposer
from vqg_models.generators.training import Epoch
from vqg_models.metrics.scorer import score
from vqg_models.model import Model
from vqg_models.photograph import Photograph
from vqg_models.question import texts_of
from vqg_models.request import Request
from vqg_models.samplers import Sampler, parse_sampler

log = logging.getLogger(__name__)

SHOWN, TRACKED = 5, 50
_ACCURACY = ("bleu1", "bleu4", "meteor", "cider")
TRACKED_METRICS = (*_ACCURACY, *(f"oracle_{name}" for name in _ACCURACY), "strength", "inventiveness")


class Observer:
    def __init__(
        self, name: str, generator: Generator, data: RunData, tracked: Sequence[str], epochs: Path, *, with_meteor: bool
    ) -> None:
        self.name, self.generator, self.data = name, generator, data
        self.tracked, self.epochs, self.with_meteor = tracked, epochs, with_meteor
        self.started = time.monotonic()

    @cached_property
    def _references(self) -> dict[int, list[str]]:
        references: dict[int, list[str]] = {}
        for question in self.data.questions("val"):
            references.setdefault(question.photograph, []).append(question.text)
        rows = sorted(references, key=lambda row: stable_fraction(self.data.rows[row]["sha256"], "tracked"))
        return {row: references[row] for row in rows[:TRACKED]}

    @cached_property
    def _photographs(self) -> list[Photograph]:
        return self.data.stored.photographs([self.data.rows[row] for row in self._references])

    @cached_property
    def _seen(self) -> set[str]:
        return {question.tokens for question in self.data.questions("train")}

    def __call__(self, epoch: Epoch, proposer: Proposer) -> None:
        model = Model(self.name, self.generator, proposer, self.data.styles)
        greedy = parse_sampler("greedy")
        preview = greedy if self.generator.can_use(greedy) else parse_sampler("consensus")
        shown = model.write(self._photographs[:SHOWN], Request(preview))
        epoch["samples"] = [question.text for written in shown for question in written]
        if self.tracked and epoch["epoch"] % 2:
            epoch["samplers"] = self._track(model)
        earlier = read_json(self.epochs) if self.epochs.exists() else []
        write_json(self.epochs, [*(one for one in earlier if one["epoch"] < epoch["epoch"]), epoch])
        latent = f", KL {epoch['kl']:.3f}, {epoch['active_units']} active units" if "kl" in epoch else ""
        log.info(
            "%s, epoch %d: loss %.3f, validation %.3f%s, %.0f s. %s",
            *(self.name, epoch["epoch"], epoch["train_loss"], epoch["val_loss"], latent),
            *(time.monotonic() - self.started, " ".join(epoch["samples"][:2])),
        )
        self.started = time.monotonic()

    def _track(self, model: Model) -> dict[str, dict[str, float]]:
        written: dict[Sampler, list[list[str]]] = {}
        tracked = {}
        for sampler in sorted(map(parse_sampler, self.tracked), key=lambda sampler: -sampler.count):
            longer = next((texts for other, texts in written.items() if sampler.starts(other)), None)
            written[sampler] = longer or list(map(texts_of, model.write(self._photographs, Request(sampler))))
            candidates = [texts[: sampler.count] for texts in written[sampler]]
            scores = score(candidates, list(self._references.values()), self._seen, self.with_meteor).scores()
            tracked[sampler.name] = {name: round(scores[name], 4) for name in TRACKED_METRICS if name in scores}
        return tracked
