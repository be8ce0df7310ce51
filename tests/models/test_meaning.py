"""Topics, repeats and the choice by merit, on the real sentence encoder."""

from types import SimpleNamespace

import pytest
import torch

from vqg_models.candidates import Candidates
from vqg_models.generators.named import BUILT_IN
from vqg_models.generators.recurrent.bank import Bank
from vqg_models.generators.recurrent.batches import Cues
from vqg_models.generators.recurrent.proposer import WordProposer
from vqg_models.question import NATURAL, Question, texts_of
from vqg_models.request import Request
from vqg_models.samplers import parse_sampler
from vqg_models.selection import sentences
from vqg_models.selection.wording import Wording
from vqg_models.vocabulary import STYLES, Vocabulary


def about(topic):
    return Request(parse_sampler("diverse-5"), about=topic)


def choose(name, texts, merits=None, weights=None, chosen=()):
    sampler = parse_sampler(name)
    candidates = Candidates(list(map(Question, texts)), weights or [1.0] * len(texts), merits)
    pool = sampler.selector.agreement_of(candidates, Wording(), has_prefix=False)
    return texts_of(sampler.selector.choose(pool, list(map(Question, chosen)), sampler.count))


@pytest.mark.parametrize(
    ("topic", "on", "off"),
    [
        ("food", ["Was the pizza homemade?", "Did it taste good?"], ["Whose dog is this?"]),
        ("bed", ["Who made the beds?", "Is the mattress soft?"], ["Will it be sunny?"]),
        ("dog", ["How old is the puppy?", "What breed is it?"], ["How old is the cat?", "Who owns the animal?"]),
        ("birds", ["Where does the robin nest?", "Is the bird wet?"], ["Is the horse wet?"]),
        ("weather", ["Had it snowed the night before?"], ["Who owns the laptop?"]),
        ("childhood memories", ["Did you have one when you were a kid?"], ["How fast is the train?"]),
    ],
)
def test_a_topic_goes_by_meaning(topic, on, off):
    assert [text for text in on + off if about(topic).allows(Question(text))] == on


def test_a_broken_or_endless_topic_still_works():
    for topic in ("\ud800 food", "food " * 2000):
        assert about(topic).allows(Question("Did it taste good?"))


def test_the_encoder_is_not_loaded_without_need(monkeypatch):
    monkeypatch.setattr(sentences, "_vector", lambda text: pytest.fail("encoded"))
    assert about("").allows(Question("Why?"))
    assert about("the puppies").allows(Question("Did the puppy chase the cat?"))
    assert len(choose("diverse-5", ["Who won?", "Why is it wet?"])) == 2


def test_retrieval_finds_a_topic_that_no_training_question_spells():
    questions = [Question(text) for text in ("Who owns the car?", "Is the pizza hot?", "Where is the bridge?")]
    vocabulary = Vocabulary(token for question in questions for token in question.tokens)
    words, styles = torch.from_numpy(Wording(vocabulary).numbered(questions)), torch.full((2,), STYLES[NATURAL])
    bank = Bank(torch.zeros(2), torch.eye(2), torch.eye(2).half(), styles, torch.tensor([0, 1, 3]), words)
    weights = SimpleNamespace(recipe=BUILT_IN["retrieval"], vocabulary=vocabulary, bank=bank, network=None)
    (found,) = WordProposer(weights).from_cues(Cues(torch.tensor([[1.0, 0.0]])), about("food"))
    assert found.texts == ["Is the pizza hot?"]


@pytest.mark.parametrize("sampler", ["diverse-5", "worthiest-5"])
@pytest.mark.parametrize(
    ("one", "other", "count"),
    [
        ("What is the price of milk?", "What is the price of eggs?", 2),
        ("How much do the apples cost?", "How much do the bananas cost?", 2),
        ("How old is the plane?", "How old is the pilot?", 2),
        ("What is the man's name?", "What is the cat's name?", 2),
        ("How old is the plane?", "What is the age of that jet?", 1),
        ("Who owns the couch?", "Whose sofa is this?", 1),
        ("How old is the dog?", "How old is the animal?", 1),
        ("Who made the pizza?", "Who made this dish?", 1),
        ("What is the price of milk?", "What does it cost?", 1),
        ("What kind of dog is this?", "What kind of cat is this?", 1),
        ("What kind of cake is this?", "What kind of bread is this?", 1),
        ("Where is the bus going?", "Where is the truck going?", 1),
    ],
)
def test_one_question_may_be_asked_of_two_things_but_not_of_one(sampler, one, other, count):
    assert len(choose(sampler, [one, other])) == count
    assert len(choose(sampler, [one], chosen=[other])) == count - 1


def test_the_worthiest_come_first_without_rewordings_or_stumps():
    merits = {
        "Who was the": 1.0,
        "Did you get on board?": 0.2,
        "When was the clock tower built?": 0.9,
        "In which year was the clock tower built?": 0.8,
        "Who took you there?": 0.5,
    }
    texts = list(merits)
    assert choose("worthiest-5", texts, list(merits.values())) == [texts[2], texts[4], texts[1]]
    assert choose("worthiest-2", texts, list(merits.values()), chosen=["Who built the clock tower?"]) == [texts[4]]


def test_one_subject_does_not_make_questions_alike():
    texts = ["What does this giraffe eat?", "How old is the giraffe?", "How close did you get to the giraffe?"]
    assert choose("worthiest-5", texts, [0.9, 0.8, 0.7]) == texts
    assert len(choose("worthiest-5", ["How did the sandwich taste?", "Did the sandwich taste good?"])) == 1


def test_without_a_judge_the_heaviest_is_worthiest():
    assert choose("worthiest-1", ["Who won?", "Why is it wet?", "Is it far?"], weights=[1, 3, 2]) == ["Why is it wet?"]


@pytest.mark.parametrize(("merit", "third"), [(0.8, "Who won?"), (0.2, "Did you swim?")])
def test_a_third_like_opening_gives_way_only_to_a_good_question(merit, third):
    texts = ["Did you bake the cake?", "Did you take the train?", "Did you swim?", "Who won?"]
    assert choose("worthiest-3", texts, [0.95, 0.9, 0.85, merit]) == [*texts[:2], third]
