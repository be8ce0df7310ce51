"""Scores equal pycocoevalcap's, with its own METEOR process as the judge."""

import csv

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge

from vqg.plugins import Metric, Photograph
from vqg_models.metrics.java import has_java
from vqg_models.metrics.named import ACCURACY, all_metrics
from vqg_models.metrics.scorer import score
from vqg_models.question import Question
from vqg_models.text import tokenize

pytestmark = pytest.mark.xdist_group("meteor")
needs_java = pytest.mark.skipif(not has_java(), reason="METEOR needs Java")

WORDS = "what is the a dog dogs puppy running runs big large man's t-shirt u.s. 3.5 café can't how many & <b>".split()  # noqa: SIM905
SENTENCE = st.lists(st.sampled_from(WORDS), min_size=1, max_size=8).map(" ".join)


@pytest.fixture(scope="module")
def judge():
    if not has_java():
        pytest.skip("METEOR needs Java")
    meteor = Meteor()

    def judged(candidates, references):
        """Corpus scores, and sentence scores, of one candidate an image."""
        ours = {image: [" ".join(tokenize(text))] for image, text in enumerate(candidates)}
        theirs = {image: [" ".join(tokenize(text)) for text in texts] for image, texts in enumerate(references)}
        corpus, sentences = Bleu(4).compute_score(theirs, ours, verbose=0)
        pairs = [*zip(corpus, sentences, strict=True)]
        pairs += [metric.compute_score(theirs, ours) for metric in (meteor, Rouge(), Cider())]
        return dict(zip(ACCURACY, pairs, strict=True))

    return judged


def assert_equal_scores(judge, candidates, references):
    card = score([[text] for text in candidates], references)
    for name, (corpus, sentences) in judge(candidates, references).items():
        assert card.scores()[name] == pytest.approx(100 * corpus, abs=1e-6), name
        assert card.per_photograph()[name] == pytest.approx(100 * np.array(sentences), abs=1e-6), name


def real_questions(corpus, count):
    with (corpus / "vqg/coco_test_all.csv").open(newline="", encoding="utf-8") as file:
        return [row["questions"].split("---") for row in csv.DictReader(file)][:count]


def test_real_text(judge, corpus):
    rows = real_questions(corpus, 1249)
    assert_equal_scores(judge, [row[0] for row in rows], [row[1:] for row in rows])


@given(st.lists(st.tuples(SENTENCE, st.lists(SENTENCE, min_size=1, max_size=4)), min_size=1, max_size=5))
def test_generated_text(judge, images):
    assert_equal_scores(judge, *zip(*images, strict=True))


def test_average_and_oracle_follow_their_definitions(judge, corpus):
    rows = real_questions(corpus, 60)
    references = [row[1:] for row in rows]
    samples = [[row[0], "What is this?", rows[place - 1][0], "What is this?", row[1]] for place, row in enumerate(rows)]
    scores = score(samples, references).scores()
    columns = [judge(column, references) for column in zip(*samples, strict=True)]
    pooled = judge([text for row in samples for text in row], [texts for texts in references for _ in range(5)])
    for name in ACCURACY:
        # Repeating the references would change CIDEr's weights. It is a plain mean, so the columns give it.
        average = np.mean([column[name][0] for column in columns]) if name == "cider" else pooled[name][0]
        assert scores[name] == pytest.approx(100 * average, abs=1e-6), name
        best = np.argmax([column[name][1] for column in columns], 0)
        oracle = judge([row[place] for row, place in zip(samples, best, strict=True)], references)[name][0]
        assert scores[f"oracle_{name}"] == pytest.approx(100 * oracle, abs=1e-6), name


def test_coverage_is_the_mean_over_references_of_the_best_meteor(judge):
    candidates, references = ["Is the dog big?", "Who is the man?"], ["Is that dog large?", "Who is that man?", "Why?"]
    best = [max(judge([ours], [[theirs]])["meteor"][0] for ours in candidates) for theirs in references]
    assert score([candidates], [references]).scores()["coverage"] == pytest.approx(100 * np.mean(best), abs=1e-6)


@needs_java
@pytest.mark.parametrize(
    "nasty", ["a\nb", "a\rb", "a\u2028b\x85c", "a ||| b", "|||", "", "?", "\ud800", "\x00", "EVAL ||| 1", "a " * 400]
)
def test_no_text_shifts_scores_between_images(nasty):
    card = score([[nasty], ["is the dog big"], ["zebra"]], [[nasty, "what"], ["is the dog big"], ["why", nasty]])
    assert card.per_photograph()["meteor"][1:].tolist() == [100, 0]


def test_set_metrics():
    samples = [
        ["Is it red?", "Is it red?", "is it RED ?", "Is it it big?"],
        ["Who is he?", "Who is he", "Why?", "Where?"],
    ]
    scores = score(samples, [["Is it red?"], ["Who?"]], {"is it red", "why"}, with_meteor=False).scores()
    assert scores["strength"] == 2.5
    assert scores["inventiveness"] == pytest.approx(100 * (1 / 2 + 2 / 3) / 2)
    assert scores["malformed"] == pytest.approx(100 * (1 / 2 + 1 / 3) / 2)
    assert scores["distinct_1"] == pytest.approx(100 * (4 / 13 + 5 / 8) / 2)
    assert not {"meteor", "coverage", "distinct_meteor", "oracle_meteor"} & scores.keys()


@given(st.lists(SENTENCE, min_size=2, max_size=6))
def test_self_bleu_scores_each_sample_against_the_others(texts):
    # Some four words must match. Otherwise BLEU is only its guards against zero, which depend on the set's size.
    texts = [" ".join(tokenize(text)) for text in [*texts, texts[0], "is the dog big", "is the dog big what"]]
    others = {place: texts[:place] + texts[place + 1 :] for place in range(len(texts))}
    expected = Bleu(4).compute_score(others, {place: [text] for place, text in enumerate(texts)}, verbose=0)[0][3]
    assert score([texts], [["x"]], with_meteor=False).scores()["self_bleu"] == pytest.approx(100 * expected, abs=1e-6)


def test_intervals_match_the_standard_error_and_pairing_narrows_them():
    references = [[f"what is thing{number} doing"] for number in range(200)]
    candidates = [[texts[0] if number % 2 else "what is it"] for number, texts in enumerate(references)]
    card = score(candidates, references, with_meteor=False)
    low, high = card.intervals()["rouge_l"]
    assert high - low == pytest.approx(2 * 1.96 * card.per_photograph()["rouge_l"].std() / 200**0.5, rel=0.1)
    better = score(
        [[f"{texts[0]} doing"] if number % 2 == 0 else texts for number, texts in enumerate(candidates)],
        references,
        with_meteor=False,
    )
    difference, lowest, highest = better.differences(card)["rouge_l"]
    assert 0 < lowest < difference < highest < lowest + high - low


SET = st.lists(SENTENCE, min_size=1, max_size=3)
PHOTOGRAPHS = st.lists(st.tuples(SET, SET), min_size=2, max_size=5)  # Each one's candidates and references.
COUNT_REPEATS = ("distinct_1", "distinct_2", "self_bleu")  # A repeated set is less varied, and these say so.


def scores_of(photographs):
    return score(*zip(*photographs, strict=True), {"what", "is the dog"}, has_java(), sets=True).scores()


@given(PHOTOGRAPHS, st.sampled_from([[], [""], ["?"]]))
def test_silence_on_a_photograph_never_raises_a_score(photographs, silence):
    (_, references), *others = photographs
    spoken, silent = scores_of(photographs), scores_of([(silence, references), *others])
    for name in ("cider", "rouge_l", "oracle_cider", "strength", "inventiveness", "distinct_1", "distinct_2"):
        assert silent[name] <= spoken[name] + 1e-9, name
    assert silent["malformed"] >= spoken["malformed"] - 1e-9


@given(PHOTOGRAPHS)
def test_silence_never_beats_questions_of_a_references_length_in_bleu_or_meteor(photographs):
    (candidates, references), *others = photographs
    references = [*references, *(f"why {text}" for text in candidates)]  # So that no candidate is the longest.
    spoken, silent = (scores_of([(own, references), *others]) for own in (candidates, []))
    for name in (name for name in spoken if "meteor" in name or ("bleu" in name and name != "self_bleu")):
        assert silent[name] <= spoken[name] + 1e-9, name


def test_silence_does_not_spare_bleus_precision():
    references = [["is the dog big"], ["why", "who baked the lemon cake"]]
    wrong, silent = (
        score([["is the dog big today"], own], references, with_meteor=False) for own in (["is it a pie"], [])
    )
    assert silent.scores()["bleu1"] < wrong.scores()["bleu1"]


@given(PHOTOGRAPHS, st.integers(2, 5))
def test_repeating_a_photographs_whole_set_changes_nothing(photographs, times):
    (candidates, references), *others = photographs
    once, repeated = scores_of(photographs), scores_of([(candidates * times, references), *others])
    for name in once.keys() - COUNT_REPEATS:
        assert repeated[name] == pytest.approx(once[name], abs=1e-9), name


@given(PHOTOGRAPHS, st.data())
def test_the_order_of_photographs_does_not_matter(photographs, data):
    assert scores_of(data.draw(st.permutations(photographs))) == pytest.approx(scores_of(photographs), abs=1e-9)


def test_a_large_set_weighs_no_more_in_self_bleu():
    varied = ["who is that man", "where was it taken"]
    scores = score([["is the dog big"] * 50, varied], [["x"], ["y"]], with_meteor=False).scores()
    assert scores["self_bleu"] == pytest.approx(50)


@pytest.mark.parametrize("silence", [[], [""], ["?"]])
def test_silence_is_neither_new_nor_distinct(silence):
    scores = score([["Why?", "Why?", *silence], silence], [["x"], ["y"]], {"why"}, with_meteor=False).scores()
    assert (scores["inventiveness"], scores["strength"]) == (0, 0.5)


class Sureness(Metric):
    heading, meaning = "Sureness", "The mean confidence."

    def statistics(self, evaluation):
        known = ([one.confidence for one in own if one.confidence is not None] for own in evaluation.questions)
        return [[sum(values), len(values)] for values in known]


def sure_card(confidences):
    candidates = [[Question("Why?", confidence=confidence)] for confidence in confidences]
    return score(candidates, [["Why?"]] * len(candidates), with_meteor=False)


def test_a_plug_in_reads_the_records_and_weighs_photographs_alike(monkeypatch):
    monkeypatch.setitem(all_metrics(), "sureness", Sureness())
    candidates = [[Question("Why?", confidence=1)] * 9, [Question("Who?", confidence=0)], ["How?"]]
    card = score(candidates, [["Why?"]] * 3, with_meteor=False)
    assert card.scores()["sureness"] == 50
    assert card.per_photograph()["sureness"] == pytest.approx([100, 0, np.nan], nan_ok=True)
    assert "sureness" not in sure_card([None, None]).scores()


def test_intervals_and_differences_rest_on_the_photographs_that_have_a_value(monkeypatch):
    monkeypatch.setitem(all_metrics(), "sureness", Sureness())
    values = np.linspace(0, 0.5, 30).tolist()
    sparse = sure_card([None] * 100 + values)
    assert sparse.intervals()["sureness"] == sure_card(values).intervals()["sureness"]
    full = sure_card([0] * 100 + [value + 0.1 for value in values])
    assert full.differences(sparse)["sureness"] == pytest.approx([10, 10, 10])
    few = sure_card([None] * 125 + values[-5:])
    assert few.intervals()["sureness"] is None and few.intervals()["rouge_l"]
    assert full.differences(few)["sureness"] == [pytest.approx(10), None, None]
    assert "sureness" not in sure_card([1] * 100 + [None] * 30).differences(sparse)


def test_a_metric_is_left_out_where_an_input_is_absent(monkeypatch, tmp_path):
    monkeypatch.setattr(Sureness, "needs", ("pictures", "training questions"), raising=False)
    monkeypatch.setitem(all_metrics(), "sureness", Sureness())
    pictures = {"photographs": [Photograph("a", "a", None, None)], "cache": tmp_path}

    def has_it(**inputs):
        card = score([[Question("Why?", confidence=1)]], [["x"]], with_meteor=False, without=["grounding"], **inputs)
        return "sureness" in card.scores()

    assert has_it(seen=set(), **pictures) and not has_it(seen=set()) and not has_it(**pictures)
