import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from tiny import tiny_batch, tiny_model, tiny_photographs, tiny_sentences

from vqg_models.errors import VqgError
from vqg_models.generators.named import BUILT_IN
from vqg_models.generators.recurrent.batches import Sentences
from vqg_models.generators.recurrent.networks.mdn import CaptionEncoder, triplet_loss
from vqg_models.generators.recurrent.networks.mixtures import MIXTURES
from vqg_models.generators.recurrent.recipes import Recurrent
from vqg_models.generators.recurrent.tags import encode_tags
from vqg_models.generators.recurrent.training import exemplars
from vqg_models.generators.recurrent.training.borrowing import borrow
from vqg_models.generators.recurrent.training.examples import Photographs
from vqg_models.generators.recurrent.training.loop import Trainer
from vqg_models.vocabulary import END, PAD, SPECIALS, START, Vocabulary

CPU = torch.device("cpu")
G, F = torch.tensor([[1.0, -2.0]]), torch.tensor([[0.5, 3.0]])
TRAINED = [name for name, recipe in BUILT_IN.items() if isinstance(recipe, Recurrent)]


def test_hadamard_and_addition():
    assert MIXTURES["hadamard"](2)(G, F).tolist() == [[0.5, -6.0]]
    assert MIXTURES["addition"](2)(G, F).tolist() == [[1.5, 1.0]]


def test_joint():
    joint = MIXTURES["joint"](2)
    weights = {
        "W1.weight": [[1, 0, 2, 0], [0, 1, 0, 1]],
        "W1.bias": [0, -0.5],
        "W2.weight": [[1, 1], [0, 2]],
        "W2.bias": [1, 0],
    }
    joint.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
    assert joint(G, F)[0].tolist() == pytest.approx([math.tanh(2) + math.tanh(0.5) + 1, 2 * math.tanh(0.5)])


def test_attention_takes_two_hops():
    torch.manual_seed(0)
    attention, grid = MIXTURES["attention"](2), torch.randn(1, 3, 2)
    weights = {name: value.numpy() for name, value in attention.state_dict().items()}
    query, cells = F[0].numpy(), grid[0].numpy()
    for hop in "01":
        asked = weights[f"W_f.{hop}.weight"] @ query + weights[f"W_f.{hop}.bias"]
        scores = [
            np.exp(weights[f"W_p.{hop}.weight"][0] @ np.tanh(weights[f"W_g.{hop}.weight"] @ cell + asked))
            for cell in cells
        ]
        query = query + sum(score * cell for score, cell in zip(scores, cells, strict=True)) / sum(scores)
    assert attention(grid, F)[0].tolist() == pytest.approx(query, abs=1e-6)


def test_triplet_loss():
    s = torch.zeros(2, 2)
    supporting, contrasting = torch.tensor([[1.0, 1.0], [0.1, 0.0]]), torch.tensor([[0.0, 1.0], [3.0, 0.0]])
    assert triplet_loss(s, supporting, contrasting, 0.2).item() == pytest.approx((2 + 0.2 - 1 + 0) / 2)


@pytest.mark.parametrize("name", ["mdn-joint", "mdn-attention", "mdn-hadamard", "mdn-addition"])
@pytest.mark.parametrize("loss", ["likelihood", "penalty"])
def test_both_losses_reach_the_mixture_and_what_feeds_it(name, loss):
    network = tiny_model(name, margin=50.0).network
    getattr(network(tiny_batch(name), 0), loss).backward()
    for key, parameter in [*network.mixture.named_parameters(), *network.representation.named_parameters()]:
        if "weight" in key:
            assert parameter.grad.abs().sum() > 0, key


def test_an_untrained_caption_encoder_already_tells_captions_apart():
    torch.manual_seed(0)
    words = torch.randint(len(SPECIALS), 500, (64, 10))
    captions = torch.cat([words, torch.full((64, 1), END)], 1)
    assert CaptionEncoder(500, 64, pooled=True)(captions).std(0).mean() > 0.5
    assert CaptionEncoder(500, 64, pooled=False)(captions).std(0).mean() < 0.05


def test_a_captions_encoding_is_the_normalised_mean_over_its_own_words():
    torch.manual_seed(0)
    encoder = CaptionEncoder(20, 8, pooled=True)
    embedded = encoder.embedding(torch.tensor([9, 10, END]))
    expected = encoder.norm((encoder.lstm(embedded)[0] + embedded).mean(0))
    beside_a_longer_one = torch.tensor([[9, 10, END, PAD, PAD], [11, 12, 13, 14, END]])
    torch.testing.assert_close(encoder(beside_a_longer_one)[0], expected)


def test_each_exemplar_brings_its_own_caption():
    photographs, batch = tiny_photographs("mdn-joint"), tiny_batch("mdn-joint")
    number = [(photographs.vectors["image"].float() == row).all(1).nonzero().item() for row in batch.cues.image]
    assert torch.equal(batch.cues.caption, photographs.texts["caption"][number].long())
    for target, supporting, contrasting in batch.triplets.T.tolist():
        assert photographs.exemplars[number[target], :, 0].tolist() == [number[supporting], number[contrasting]]


def test_the_vaes_kl_is_that_of_its_posterior_and_its_settings_change_only_the_penalty():
    batch, tokens = tiny_batch("vae"), tiny_batch("vae").lengths.sum()
    network = tiny_model("vae").network.eval()
    mu, log_variance = network.q(network.condition(batch.cues)[batch.photograph].before, batch)
    normal = torch.distributions.Normal
    kl = torch.distributions.kl_divergence(normal(mu, (log_variance / 2).exp()), normal(0, 1)).sum()
    losses = network(batch, 0)
    torch.testing.assert_close((losses.kl, losses.penalty), (kl, kl / tokens))
    torch.testing.assert_close(tiny_model("vae", kl_warmup=4).network.eval()(batch, 1).penalty, kl / tokens / 4)
    torch.testing.assert_close(tiny_model("vae", free_bits=60).network.eval()(batch, 0).penalty, 60 * len(mu) / tokens)


def test_tags():
    words = ["a", "dog", "is", "running", "where", "the", "cats", "are"]
    vocabulary = Vocabulary(words)
    tags = encode_tags(words, vocabulary)
    assert [vocabulary.decode(tags[start : start + 5]) for start in (0, 5, 10)] == [
        ["dog", "cats"],
        ["is", "running", "are"],
        ["where"],
    ]
    assert tags[2:5] == [PAD] * 3


def test_exemplars_are_exact_across_blocks_and_never_a_copy(monkeypatch):
    monkeypatch.setattr(exemplars, "BLOCK", 16)
    torch.manual_seed(0)
    vectors = torch.randn(50, 8)
    vectors[40] = vectors[3]
    copies = {row: [row] for row in range(50)} | {3: [3, 40], 40: [3, 40]}
    found = exemplars.find_exemplars(vectors, copies, 2, 20, lambda _: None)
    for row in range(50):
        similarity = torch.cosine_similarity(vectors, vectors[row])
        ranked = [other for other in similarity.argsort(descending=True).tolist() if other not in copies[row]]
        assert not set(found[row].flatten().tolist()) & set(copies[row])
        torch.testing.assert_close(similarity[found[row].flatten()], similarity[ranked[:2] + ranked[19:21]])


def test_a_lost_row_borrows_photographs_of_its_subject():
    subject = torch.arange(40) % 4
    pictured = Sentences.of([[10, 11, 20 + one] for one in subject.tolist()], [4] * 40, torch.arange(40))
    lost = Sentences.of([[12, 22], [10, 11], [21, 13]], [4] * 3, torch.arange(3))
    borrowed = borrow(torch.eye(4)[subject], pictured, lost, 0.6)
    assert borrowed.words[:, 1].tolist() == [12, 21]  # The vague row is left out.
    assert subject[borrowed.photographs].tolist() == [[2] * 8, [1] * 8]


def fit(name, checkpoint=None, observe=lambda *_: None, seed=0, device=CPU, **changes):
    model = tiny_model(name, **{"epochs": 4, "batch_size": 8, "patience": 9} | changes)
    trainer = Trainer(model.network, model.recipe, tiny_photographs(name), seed, device)
    return trainer.fit(tiny_sentences(), tiny_sentences(), checkpoint, observe), model.network.state_dict()


def held_out_loss(name, device=CPU, blind=False):
    """Each photograph's cues show one of four subjects, which its one-word question names. Validation has new ones."""
    random, subject = torch.Generator().manual_seed(1), torch.arange(96) % 4
    shown = torch.zeros_like(subject) if blind else subject

    def features(*shape):
        return (torch.randn(4, *shape, generator=random)[shown] + torch.randn(96, *shape, generator=random) / 5).half()

    caption = torch.stack([len(SPECIALS) + shown] * 14 + [torch.full_like(shown, END)], 1)
    exemplars = (torch.arange(64)[:, None, None] + torch.tensor([[4], [1]])) % 64
    model = tiny_model(name, epochs=12, batch_size=8, patience=99, learning_rate=0.02, halve_every=9, dropout=0.1)
    photographs = Photographs(
        {"image": features(10), "place": features(5)},
        features(4, 6).__getitem__,
        {"caption": caption, "tags": caption},
        torch.arange(97),
        exemplars if model.recipe.needs.exemplars else None,
    )
    train, val = (
        Sentences.of([[len(SPECIALS) + one] for one in subject[rows].tolist()], [START] * len(rows), rows)
        for rows in torch.arange(96).split(64)
    )
    trainer = Trainer(model.network, model.recipe, photographs, 0, device)
    return min(epoch["val_loss"] for epoch in trainer.fit(train, val, None, lambda *_: None))


GUESSING = math.log(4) / 2  # The least loss a token without the picture: one word in four, then END.


@pytest.mark.parametrize("name", TRAINED)
def test_every_network_learns_to_read_its_cues(name):
    assert held_out_loss(name) < GUESSING / 2


def test_a_network_that_sees_nothing_would_fail_that():
    assert held_out_loss("best", blind=True) > GUESSING * 0.9


@pytest.mark.parametrize("name", ["vae", "mdn-joint", "best"])
def test_a_resumed_run_equals_an_unbroken_one(name, tmp_path):
    def crash(_, epoch):
        if epoch["epoch"] == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(name, tmp_path / "checkpoint", crash)
    redone = []
    history, weights = fit(name, tmp_path / "checkpoint", lambda _, epoch: redone.append(epoch["epoch"]))
    unbroken_history, unbroken = fit(name)
    assert (redone, history) == ([3, 4], unbroken_history)
    torch.testing.assert_close(weights, unbroken, rtol=0, atol=0)
    assert fit(name, seed=1)[0] != history


def test_training_stops_early_keeps_the_best_and_halves_the_rate():
    model, photographs, train = (
        tiny_model("vae", patience=2, halve_every=2, learning_rate=0.05, batch_size=8),
        tiny_photographs("vae"),
        tiny_sentences(),
    )
    val = replace(train, words=torch.where(train.words > 6, 26 - train.words, train.words))
    trainer = Trainer(model.network, model.recipe, photographs, 0, CPU)
    history = trainer.fit(train, val, None, lambda *_: None)
    losses = [epoch["val_loss"] for epoch in history]
    assert losses.index(min(losses)) == len(losses) - 3 < model.recipe.epochs - 3
    assert Trainer(model.network, model.recipe, photographs, 0, CPU).validate(val)["val_loss"] == min(losses)
    assert [epoch["learning_rate"] for epoch in history[:3]] == [0.05, 0.05, 0.025]


def test_a_loss_that_is_not_finite_stops_training():
    with pytest.raises(VqgError, match=r"stopped being finite.*train\.learning_rate"):
        fit("vae", learning_rate=1e30)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", TRAINED)
def test_every_network_learns_on_cuda(name):
    assert held_out_loss(name, torch.device("cuda")) < GUESSING / 2
