"""Models and data small enough to check by hand."""

from dataclasses import replace

import torch

from vqg_models.generators.named import BUILT_IN
from vqg_models.generators.recurrent.batches import Sentences
from vqg_models.generators.recurrent.networks.decoder import Sizes
from vqg_models.generators.recurrent.training.examples import Photographs, draws
from vqg_models.generators.recurrent.weights import Weights
from vqg_models.photograph import Photograph
from vqg_models.selection.wording import Idf
from vqg_models.vocabulary import SPECIALS, START, Vocabulary

PHOTOGRAPHS = 12


def tiny_model(name, words=13, **changes):
    torch.manual_seed(0)
    recipe = replace(BUILT_IN[name], **{"hidden": 16} | changes).configured({"latent": 4})
    vocabulary = Vocabulary(f"w{number}" for number in range(words))
    sizes = Sizes(len(vocabulary), len(vocabulary), image=10, grid=6, place=5)
    sentences = tiny_sentences()
    idf = {"natural": Idf.measure(sentences.words[:, 1:].numpy(), sentences.photographs[:, 0].numpy())}
    return Weights(recipe, sizes, vocabulary, vocabulary, idf, recipe.network(sizes))


def tiny_sentences():
    first = len(SPECIALS)
    encoded = [
        [first + (row // 3 + place) % 4 + 4 * (place % 2) for place in range(2 + row % 3)]
        for row in range(3 * PHOTOGRAPHS)
    ]
    return Sentences.of(encoded, [START] * len(encoded), torch.arange(len(encoded)) // 3)


def tiny_photographs(name):
    random, recipe, rows = torch.Generator().manual_seed(1), BUILT_IN[name], torch.arange(PHOTOGRAPHS)
    vectors = {
        cue: torch.randn(PHOTOGRAPHS, size, generator=random).half() for cue, size in (("image", 10), ("place", 5))
    }
    grid = torch.randn(PHOTOGRAPHS, 4, 6, generator=random)
    texts = {cue: torch.randint(len(SPECIALS), 20, (PHOTOGRAPHS, 15), generator=random) for cue in ("caption", "tags")}
    exemplars = (rows[:, None, None] + torch.tensor([[1], [5]])) % PHOTOGRAPHS
    return Photographs(
        vectors, grid.__getitem__, texts, torch.arange(PHOTOGRAPHS + 1), exemplars if recipe.needs.exemplars else None
    )


def tiny_batch(name):
    photographs = tiny_photographs(name)
    (draw,) = draws(tiny_sentences(), torch.arange(9), 9, photographs.exemplars)
    return draw.batch(photographs, torch.device("cpu"), training=True)


def as_photographs(vectors):
    return [Photograph(str(row), str(row), None, {"image": vector}.get) for row, vector in enumerate(vectors)]
