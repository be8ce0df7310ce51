"""Finds photographs for questions whose own photograph is lost.

Many of VQG's links are dead, but a row's five questions still say what it showed. Ridge regression from words to
image keys, fitted on the training photographs, guesses the lost picture's key. The nearest real ones stand in for it.
"""

import warnings

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vqg_models.generators.recurrent.training.examples import Sentences
from vqg_models.vocabulary import SPECIALS

STAND_INS = 8
WORDS = 6000
RIDGE = 1.0


def _bags(words: Tensor, owner: Tensor, owners: int, size: int) -> Tensor:
    """Sparse [owners, size]: whether each owner's sentences use each word."""
    used = (words >= len(SPECIALS)) & (words < size)
    pairs = (owner[:, None] * size + words)[used].unique()
    return torch.sparse_coo_tensor(
        torch.stack([pairs // size, pairs % size]), torch.ones(len(pairs)), (owners, size), check_invariants=False
    ).coalesce()


def _weighted(bags: Tensor, idf: Tensor) -> Tensor:
    rows, columns = bags.indices()
    norms = torch.zeros(len(bags)).index_add_(0, rows, idf[columns].square()).sqrt().clamp(min=1e-6)
    bags.values().copy_(idf[columns] / norms[rows])
    return bags


def borrow(keys: Tensor, pictured: Sentences, lost: Sentences, share: float) -> Sentences:
    """The best-matched `share` of the rows in `lost`, whose `photographs` number those rows, with stand-ins."""
    size = min(WORDS, int(pictured.words.max()) + 1)
    known, owner = pictured.photographs[:, 0].unique(return_inverse=True)
    bags = _bags(pictured.words, owner, len(known), size)
    idf = (len(known) / bags.indices()[1].bincount(minlength=size).clamp(min=1)).log()
    X, Y = _weighted(bags, idf), keys[known]
    with warnings.catch_warnings(action="ignore"):  # That sparse products are in beta.
        gram = torch.sparse.mm(X.t(), X).to_dense()
    gram.diagonal().add_(RIDGE)
    to_key = torch.cholesky_solve(X.t() @ Y, torch.linalg.cholesky(gram))
    row = lost.photographs[:, 0]
    guesses = _weighted(_bags(lost.words, row, int(row.max()) + 1, size), idf) @ to_key
    # A row of vague questions gives a short guess, and so a poor match.
    matches = [(part @ normalize(Y).T).topk(min(STAND_INS, len(known))) for part in guesses.split(256)]
    quality, nearest = torch.cat([one.values.mean(1) for one in matches]), torch.cat([one.indices for one in matches])
    kept = (quality >= quality.quantile(1 - share))[row]
    return Sentences(lost.words[kept], known[nearest[row[kept]]])
