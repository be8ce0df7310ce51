"""Finds photographs for questions whose own photograph is lost.

Many of VQG's links are dead, but a row's five questions still say what it showed. Ridge regression from words to
image keys, fitted on the training photographs, guesses the lost picture's key. The nearest real ones stand in for it.
"""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import normalize

from vqg_models.generators.recurrent.batches import Sentences
from vqg_models.vocabulary import SPECIALS

STAND_INS = 8
WORDS = 6000
RIDGE = 1.0


def _bags(words: Tensor, owner: Tensor, size: int) -> csr_array:
    """[owners, size]: whether each owner's sentences use each word."""
    used = (words >= len(SPECIALS)) & (words < size)
    pairs = (owner[:, None] * size + words)[used].unique().numpy()
    places = (pairs // size).astype(np.int32), (pairs % size).astype(np.int32)
    return csr_array((np.ones(len(pairs), np.float32), places), (int(owner.max()) + 1, size))


def borrow(keys: Tensor, pictured: Sentences, lost: Sentences, share: float) -> Sentences:
    """The best-matched `share` of the rows in `lost`, whose `photographs` number those rows, with stand-ins."""
    from sklearn.linear_model import Ridge
    from sklearn.preprocessing import normalize as unit_rows

    size = min(WORDS, int(pictured.words.max()) + 1)
    known, owner = pictured.photographs[:, 0].unique(return_inverse=True)
    lost_row = lost.photographs[:, 0]
    bags, lost_bags = _bags(pictured.words, owner, size), _bags(lost.words, lost_row, size)
    idf = np.log(len(known) / bags.sum(0).clip(min=1))
    ridge = Ridge(RIDGE, fit_intercept=False, solver="cholesky").fit(unit_rows(bags * idf), keys[known].numpy())
    guesses = torch.from_numpy(ridge.predict(unit_rows(lost_bags * idf))).float()
    # A row of vague questions gives a short guess, and so a poor match.
    directions = normalize(keys[known]).T
    matches = [(part @ directions).topk(min(STAND_INS, len(known))) for part in guesses.split(256)]
    quality, nearest = torch.cat([one.values.mean(1) for one in matches]), torch.cat([one.indices for one in matches])
    kept = (quality >= quality.quantile(1 - share))[lost_row]
    stand_ins = nearest[lost_row[kept]]
    return Sentences(lost.words[kept], known[stand_ins])
