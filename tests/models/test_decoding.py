import re
from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch
from tiny import as_photographs, tiny_model, tiny_photographs

from vqg_models.candidates import Candidates
from vqg_models.errors import VqgError
from vqg_models.generators.recurrent import search
from vqg_models.generators.recurrent.batches import Cues
from vqg_models.generators.recurrent.networks.decoder import Condition
from vqg_models.generators.recurrent.proposer import WordProposer
from vqg_models.generators.recurrent.stepper import Stepper
from vqg_models.model import Model
from vqg_models.question import texts_of
from vqg_models.request import Request
from vqg_models.samplers import parse_sampler
from vqg_models.selection.selectors import DiverseSet
from vqg_models.selection.wording import Idf, TrainingQuestions, Wording
from vqg_models.vocabulary import END, PAD, SPECIALS, START, UNKNOWN, Vocabulary

FEATURES = {"image": np.random.default_rng(0).normal(size=(9, 10)).astype(np.float16)}
SAMPLERS = [
    "greedy",
    "beam-3",
    "beams-3",
    "diverse-beam-3",
    "temperature-0.8-20",
    "top-k-3-9",
    "nucleus-0.7-9",
    "N1-20",
    "U10-20",
]
SAMPLERS += ["consensus", "diverse-3", "explore-30"]


def lively(name, words=13, **changes):
    """An untrained model whose weights are large enough for its words to vary."""
    model = tiny_model(name, words, **changes)
    with torch.no_grad():
        for parameter in model.network.parameters():
            parameter.mul_(2).add_(0.1 * torch.randn_like(parameter))
        model.network.decoder.output.bias[END] = model.network.decoder.output.bias.max() + 0.5
    return model


def ready(stepper, cues, count):
    return stepper.feed(stepper.begin(cues, count), torch.full((count,), START))


def log_probability(stepper, cues, sentence):
    state, total = ready(stepper, cues, 1), 0.0
    for place, word in enumerate(sentence):
        total += stepper.logits(state, may_end=place > 0).log_softmax(1)[0, word].item()
        state = stepper.feed(state, torch.tensor([word]))
    return total


def write(model, sampler, features=FEATURES, **request):
    whole = Model("tiny", model.recipe, WordProposer(model))
    written = whole.write(as_photographs(features["image"]), Request(parse_sampler(sampler), **request))
    return list(map(texts_of, written))


@pytest.mark.parametrize("name", ["vae", "mdn-attention", "tag-hadamard", "grnn", "best"])
@torch.no_grad()
def test_stepping_gives_the_likelihood_that_training_sees(name):
    network, sentence = lively(name).network.eval(), [9, 12, 8, END]
    cues = tiny_photographs(name).cues(torch.tensor([2])).to(torch.device("cpu"))
    stepper = Stepper(network)
    network.decoder.output.bias.copy_(stepper.bias)
    condition, state = network.condition(cues), stepper.begin(cues, 1)
    if name == "vae":
        z = torch.randn(1, 1, 4)
        condition, state = (
            Condition(before=torch.cat([condition.before, network.W_z(z)], 1)),
            stepper.feed_latents(state, z),
        )
    total = 0.0
    for before, word in zip([START, *sentence], sentence, strict=False):
        state = stepper.feed(state, torch.tensor([before]))
        total -= stepper.logits(state).log_softmax(1)[0, word].item()
    assert total == pytest.approx(
        network.decoder(condition, torch.tensor([[START, *sentence]]), torch.tensor([4])).item(), rel=1e-4
    )


@pytest.mark.parametrize("name", ["vae", "image-only", "grnn", "best"])
def test_beam_1_equals_greedy(name):
    model = lively(name)
    assert write(model, "beam-1") == write(model, "greedy") == write(model, "top-k-1") == write(model, "nucleus-0.01")


@pytest.mark.parametrize("row", range(4))
@torch.no_grad()
def test_a_wide_beam_matches_exhaustive_search(row):
    stepper, cues = Stepper(lively("image-only", 3).network), Cues(torch.tensor(FEATURES["image"][row : row + 1]))
    words = range(len(SPECIALS), len(SPECIALS) + 3)
    sentences = [[*body, END] for length in (1, 2, 3) for body in product(words, repeat=length)]
    ranked = sorted(sentences, key=lambda sentence: -log_probability(stepper, cues, sentence))
    found = search.beam(stepper, ready(stepper, cues, 1), 4, 120)[0, : len(ranked)].tolist()
    assert [[word for word in sentence if word != PAD] for sentence in found] == ranked


def test_diverse_beam_starts_with_greedy_and_its_penalty_spreads_first_words():
    model = lively("image-only")
    for (best,), texts in zip(write(model, "greedy"), write(model, "diverse-beam-4-1000"), strict=True):
        assert best in texts
        assert len({text.split()[0].rstrip("?") for text in texts}) == 4


@torch.no_grad()
def test_sampling_follows_the_models_probabilities():
    torch.manual_seed(0)
    stepper, cues = Stepper(lively("image-only", 3).network), Cues(torch.tensor(FEATURES["image"][:1]))
    drawn = search.sample(stepper, ready(stepper, cues, 1), torch.rand(1, 20_000, 3), search.word_weights())
    for sentence, count in Counter(map(tuple, drawn[0].tolist())).most_common(8):
        expected = np.exp(log_probability(stepper, cues, [word for word in sentence if word != PAD]))
        assert count / 20_000 == pytest.approx(expected, abs=0.012)


@torch.no_grad()
def test_even_sampling_gives_each_first_word_its_share_to_within_one():
    torch.manual_seed(0)
    stepper, cues = Stepper(lively("image-only").network), Cues(torch.tensor(FEATURES["image"][:1]))
    state = ready(stepper, cues, 1)
    drawn = search.sample(stepper, state, torch.rand(1, 200, 3), search.word_weights(), evenly=True)
    shares = stepper.logits(state, may_end=False).softmax(1)[0]
    assert (drawn[0, :, 0].bincount(minlength=len(shares)) - 200 * shares).abs().max() < 1


@torch.no_grad()
def test_a_narrowed_photograph_uses_its_own_words_alone():
    torch.manual_seed(0)
    stepper, cues = Stepper(lively("best").network), Cues(torch.tensor(FEATURES["image"][:2]))
    usage, own = torch.zeros(2, len(stepper.bias)), torch.tensor([[9, 10], [11, 12]])
    state = stepper.narrowed(ready(stepper, cues, 2), usage.scatter_(1, own, 1), 3)
    drawn = search.sample(stepper, state, torch.rand(2, 200, 6), search.word_weights(100))
    assert [set(words.flatten().tolist()) for words in drawn] == [{PAD, END, *words} for words in own.tolist()]


@pytest.mark.parametrize(
    ("rule", "kept"),
    [
        ({"top_k": 2}, [1, 0, 1, 0]),
        ({"top_p": 0.85}, [1, 0, 1, 1]),
        ({"top_p": 0.4}, [0, 0, 1, 0]),
        ({"min_p": 0.5}, [1, 0, 1, 0]),
    ],
)
def test_truncation_rules(rule, kept):
    assert (search.word_weights(**rule)(torch.tensor([[0.3, 0.05, 0.5, 0.15]]).log())[0] > 0).int().tolist() == kept


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_questions_depend_on_neither_batch_nor_order(sampler):
    model = lively("vae", 1100, hidden=48)
    together = write(model, sampler)
    assert len({tuple(texts) for texts in together}) > 1
    assert write(model, sampler, {"image": FEATURES["image"][::-1].copy()})[::-1] == together
    assert write(model, sampler, {"image": FEATURES["image"][4:5]}) == together[4:5]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_no_sampler_emits_a_special_token_and_all_obey_a_prefix(sampler):
    model = lively("vae")
    model.network.decoder.output.bias.data[[PAD, UNKNOWN, START]] = 50
    for texts in write(model, sampler, prefix=("w3",)):
        assert texts
        assert all(re.fullmatch(r"W3( w\d+)*\??", text) for text in texts)


@pytest.mark.parametrize("family", ["N3", "U10", "temperature-0.9"])
def test_fewer_samples_are_the_first_of_more_and_the_seed_matters(family):
    model = lively("vae")
    assert write(model, f"{family}-10") == [texts[:10] for texts in write(model, f"{family}-50")]
    assert write(model, f"{family}-10") != write(model, f"{family}-10", seed=1)


def chosen_from(candidates, wording, count):
    selector = DiverseSet(phrase=1)
    return texts_of(selector.choose(selector.agreement_of(candidates, wording, has_prefix=False), [], count))


def test_consensus_is_central_and_a_set_is_not_one_question_reworded():
    texts = ["Qa qb qc qd?", "Qa qb qc qe?", "Qa qb qc?", "Qz qb qc qd?", "Qk ql qm?", "Qk ql qn?", "Qx qx qc?"]
    chosen = chosen_from(Candidates.of(dict.fromkeys(texts, 1.0)), Wording(), 9)
    assert chosen[0] == "Qa qb qc qd?"
    assert chosen[1].startswith("Qk ql")
    assert len(chosen) == 6  # Never the one that stutters.


def test_a_close_call_goes_to_what_somebody_wrote_and_to_a_telling_word():
    candidates, vocabulary = Candidates.of({"A b?": 1.1, "C d?": 1.0}), Vocabulary("abcd")
    sentences = [[*vocabulary.encode(words), END] for words in ("ba", "cd")]
    written = TrainingQuestions(np.array(sentences))
    vague = Idf(np.array(vocabulary.encode("ab"), np.uint64), np.array([0.1, 0.1]))
    wordings = Wording(vocabulary, Idf()), Wording(vocabulary, Idf(), written), Wording(vocabulary, vague)
    assert [chosen_from(candidates, one, 1) for one in wordings] == [["A b?"], ["C d?"], ["C d?"]]


@pytest.mark.parametrize(
    "name", ["N1-0", "U10-10001", "beam-0", "beam-999", "nucleus-2", "temperature-0-5", "N1", "best"]
)
def test_bad_samplers_are_refused(name):
    with pytest.raises(VqgError, match=name):
        parse_sampler(name)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_cuda_writes_what_the_cpu_does(sampler):
    model = lively("vae")
    on_cpu = write(model, sampler)
    model.network.cuda()
    assert sum(ours == theirs for ours, theirs in zip(write(model, sampler), on_cpu, strict=True)) >= 8
