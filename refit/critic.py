"""Fits the critic to labels.jsonl, and says how well it does on photographs that it was not fitted to."""

import logging
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from refit.photographs import Embeddings
from refit.texts import Labelled, read_labels
from vqg_models.generators.vlm.language import load_language
from vqg_models.generators.vlm.prompts import TUNED, instruction
from vqg_models.generators.vlm.reading import question_states
from vqg_models.judges.heads import Heads
from vqg_models.runtime import Runtime
from vqg_models.streams import chunks
from vqg_models.vision.pretrained import SMOLVLM

log = logging.getLogger(__name__)
