"""Fits the critic to labels.jsonl, and says how it does on photographs that it was not fitted to."""

import logging
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.preprocessing import StandardScaler

from refit.photographs import Embeddings
from refit.texts import Labelled, read_labels
from vqg_models.generators.vlm.language import load_language
from vqg_models.generators.vlm.prompts import TUNED, instruction
from vqg_models.generators.vlm.reading import question_states
from vqg_models.generators.vlm.recipes import STARTER_ADAPTER
from vqg_models.judges.heads import Heads
from vqg_models.runtime import Runtime
from vqg_models.streams import chunks

log = logging.getLogger(__name__)

LAYER = STARTER_ADAPTER.first_layer  # Counted from 1, this is the last one without the adapter.
LABELS = "FNDG"  # In the order of the heads' rows.
RIDGE, UNKIND_C = 6000, 0.003
FOLDS = GroupKFold(5)


class Row(NamedTuple):
    image: str
    round: int
    text: str
    label: str | None  # None for what the labelling model wrote itself, whose manner would give it away.
    is_unkind: bool


def rows_of(one: Labelled) -> list[Row]:
    rows = [Row(one.image, one.round, text, label[0], "U" in label) for text, label in one.questions.items()]
    return rows + [Row(one.image, one.round, text, None, text in one.unkind) for text in one.written + one.unkind]


def states_of(labelled: list[Labelled], embeddings: Embeddings) -> np.ndarray:
    embeddings.prepare([one.image for one in labelled])
    language = load_language(STARTER_ADAPTER.base, Runtime(embeddings.device), LAYER)
    language.watch(LAYER)
    states = []
    for some in chunks(labelled, 4):
        trees = [
            language.tree(embeddings.of(one.image), instruction(TUNED[one.style], one.caption, "")) for one in some
        ]
        states += question_states(language, trees, [[row.text for row in rows_of(one)] for one in some])
    return np.concatenate(states)


def _label_head(states: np.ndarray, rows: list[Row]) -> tuple[np.ndarray, np.ndarray]:
    """Ridge scores for the four labels, made into chances on the second round, which is the most like `starter`."""
    labels = np.array([LABELS.index(row.label or "") for row in rows])
    is_later = np.array([row.round == 2 for row in rows])
    targets, ridge = np.eye(len(LABELS), dtype=np.float32)[labels], Ridge(RIDGE)
    unseen = cross_val_predict(ridge, states, targets, groups=[row.image for row in rows], cv=FOLDS)[is_later]
    calibration = LogisticRegression(C=100, max_iter=1000).fit(unseen, labels[is_later])
    for number, chances in enumerate(calibration.predict_proba(unseen).T):
        log.info("AUC for %s: %.3f", LABELS[number], roc_auc_score(labels[is_later] == number, chances))
    ridge.fit(states, targets)
    return calibration.coef_ @ ridge.coef_, calibration.coef_ @ ridge.intercept_ + calibration.intercept_


def _unkind_head(states: np.ndarray, rows: list[Row]) -> tuple[np.ndarray, np.ndarray]:
    is_unkind, regression = [row.is_unkind for row in rows], LogisticRegression(C=UNKIND_C, max_iter=1000)
    regression.fit(states, is_unkind)
    return regression.coef_, regression.intercept_


def fitted_heads(states: np.ndarray, rows: list[Row]) -> Heads:
    scaler = StandardScaler().fit(states)
    states, generated = scaler.transform(states), [row.label is not None for row in rows]
    heads = _label_head(states[generated], [row for row in rows if row.label]), _unkind_head(states, rows)
    weight = np.concatenate([weight for weight, _ in heads]) / scaler.scale_
    bias = np.concatenate([bias for _, bias in heads]) - weight @ scaler.mean_
    return Heads(STARTER_ADAPTER.base, LAYER, weight, bias)


def fit_critic(embeddings: Embeddings, file: Path) -> None:
    labelled = read_labels()
    fitted_heads(states_of(labelled, embeddings), [row for one in labelled for row in rows_of(one)]).save(file)
