"""Choosing by meaning, and the premise check on the real CLIP."""

from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from vqg.tasks.fetch.scenes import Scene
from vqg_models.candidates import Candidates
from vqg_models.generators.named import BUILT_IN
from vqg_models.generators.proposer import Proposer
from vqg_models.generators.recurrent.proposer import WordProposer
from vqg_models.judges.judge import Judge
from vqg_models.judges.premise import PremiseCheck
from vqg_models.metrics.scorer import score
from vqg_models.model import Model
from vqg_models.photograph import Photograph
from vqg_models.question import Question, texts_of
from vqg_models.request import Request
from vqg_models.runtime import Runtime
from vqg_models.samplers import parse_sampler
from vqg_models.selection.meaning import answers_itself, named, repeats
from vqg_models.selection.wording import TrainingQuestions, Wording
from vqg_models.vision.blank import is_blank
from vqg_models.vocabulary import END, Vocabulary


def tokens(text):
    return Question(text).tokens


class Fixed(Proposer):
    def __init__(self, weighted, wording=None):
        self.weighted, self.wording = weighted, lambda style: wording or Wording()

    def propose(self, photographs, request):
        return [Candidates.of(self.weighted) for _ in photographs]


def choose(sampler, weighted, wording=None, judge=None, photograph=None, **request):
    model = Model("fixed", BUILT_IN["retrieval"], Fixed(weighted, wording), judge=judge)
    return texts_of(model.write([photograph], Request(parse_sampler(sampler), **request))[0])


@pytest.mark.parametrize(
    "texts",
    [
        (
            "How old is this plane?",
            "How old is this airplane?",
            "How old is it?",
            "What is the age of that jet?",
        ),
        ("What kind of bird is that?", "What breed is the dog?", "What type of car is this?", "What bird is this?"),
        ("Whose dog is this?", "Who owns the dog?"),
        ("Where is this?", "Where was this picture taken?", "Where is the bridge located?"),
    ],
)
def test_rewordings_and_swapped_nouns_never_share_a_set(texts):
    weighted = dict.fromkeys(texts, 1.0) | {"Why is it raining?": 0.1, "Who won the race?": 0.1}
    chosen = choose("diverse-5", weighted)
    assert len(chosen) == 3  # Fewer, sooner than a repeat.
    assert chosen[0] in texts


@pytest.mark.parametrize(
    ("text", "things"),
    [
        ("How old are the polar bears?", {"polar bear"}),
        ("Is the bear near the sink?", {"bear", "sink"}),
        ("What is the name of this place?", set()),
        ("Do you like to fish?", set()),
        ("Whose hot dog is the man holding?", {"hot dog", "person"}),
    ],
)
def test_the_things_that_a_question_names(text, things):
    assert named(tokens(text)) == things


def test_questions_that_answer_themselves():
    empty = ["Is this a bird?", "What color is the red car?", "What kind of animal is the sheep?"]
    real = ["Is this a sheep or a goat?", "Is the dog friendly?", "What color is the car?"]
    assert [text for text in empty + real if answers_itself(tokens(text))] == empty


WORDS = st.sampled_from(["what", "is", "the", "dog", "plane", "old", "how", "where", "going", "red", "kind", "of"])
POOLS = st.dictionaries(
    st.lists(WORDS, min_size=1, max_size=7).map(lambda words: " ".join(words) + "?"), st.floats(0.01, 1), min_size=1
)


@given(POOLS)
def test_any_set_is_distinct_in_meaning_and_starts_with_the_consensus(weighted):
    chosen, explored = choose("diverse-5", weighted), choose("explore-500", weighted)
    assert len(chosen) <= 5
    assert not any(repeats(tokens(one), tokens(other)) for one, other in combinations(chosen, 2))
    assert chosen[:1] == choose("consensus", weighted)
    assert len(set(explored)) == len(explored)
    assert set(chosen + explored) <= set(weighted)


def test_a_sentence_of_phrases_that_nobody_wrote_is_dropped():
    written = [Question(text) for text in ("Do you remember the name of it?", "What is the name of the dog?")]
    vocabulary = Vocabulary(token for question in written for token in question.tokens)
    wording = Wording(vocabulary, training=TrainingQuestions(Wording(vocabulary).numbered(written)))
    weighted = {"Do you remember what is the dog?": 9.0, "Do you remember the name of?": 9.0, written[0].text: 1.0}
    assert choose("diverse-5", weighted, wording, prefix=("do", "you", "remember")) == [written[0].text]


def test_the_unknown_word_stays_one_word_from_a_network_to_the_selector():
    vocabulary = Vocabulary(["is", "it", "a"])
    proposer = WordProposer(SimpleNamespace(recipe=BUILT_IN["retrieval"], vocabulary=vocabulary, network=None))
    words = np.array([[*vocabulary.encode(["is", "it", "a", "zebra"]), END]])
    assert Wording(vocabulary).numbered(proposer.candidates(words).questions).tolist() == words.tolist()


def drawn(scene, caption=None):
    return Photograph(str(scene.number), str(scene.number), scene.draw, None, caption)


def test_the_premise_check_prefers_what_is_there_and_trusts_a_caption(tmp_path):
    weigh, request = PremiseCheck().load(tmp_path, Runtime()), Request(parse_sampler("diverse-5"))
    candidates = Candidates.of({"Whose house is this?": 1.0, "How old is the giraffe?": 1.0, "Is this a house?": 1.0})
    house = Scene(1, "house", "red", "field")
    weighed, vouched = weigh([drawn(house), drawn(house, "our giraffe at home")], [candidates] * 2, request)
    confidence = {question.text: question.confidence for question in weighed.questions}
    assert confidence.pop("Whose house is this?") > 0.5 > max(confidence.values(), default=0)
    assert not {"How old is the giraffe?", "Is this a house?"} & confidence.keys()
    assert "How old is the giraffe?" in vouched.texts
    (unchecked,) = weigh([drawn(house)], [Candidates.of({"Who lives there?": 1.0})], request)
    assert unchecked.questions == [Question("Who lives there?", confidence=None)]


class Rewording(Judge):
    def load(self, folder, runtime):
        def weigh(photographs, proposed, request):
            return [own + Candidates.of({"Who feeds the cat?": 9.0, "Why is the dog wet?": 9.0}) for own in proposed]

        return weigh


def test_the_users_constraints_hold_after_the_judge():
    options = {"judge": Rewording(), "about": "dog", "prefix": ("who",)}
    assert choose("diverse-5", {"Who owns the dog?": 1.0}, **options) == ["Who owns the dog?"]


def test_the_premise_check_never_trades_the_animal_asked_about_for_another():
    house, judge = drawn(Scene(1, "house", "red", "field")), PremiseCheck(strength=0.1)
    (hedged,) = choose("diverse-5", {"Who owns the dog?": 1.0}, judge=judge, photograph=house)
    assert "dog" not in hedged
    asked_about = choose("diverse-5", {"Who owns the dog?": 1.0}, judge=judge, photograph=house, about="dog")
    assert asked_about in ([], ["Who owns the dog?"])


def test_grounding_tells_true_questions_from_another_pictures(tmp_path):
    scenes = [Scene(number, ("house", "car", "balloon")[number % 3], "red", "field") for number in range(6)]
    true = [[f"Whose {scene.thing} is this?"] for scene in scenes]

    def grounding(candidates):
        card = score(candidates, true, with_meteor=False, photographs=list(map(drawn, scenes)), cache=tmp_path)
        return card.scores()["grounding"]

    assert grounding(true) > 75 > grounding([["Why?"]] * 6) == 50 > grounding(true[1:] + true[:1])


def test_blank_pictures():
    noise = np.random.default_rng(0).integers(0, 12, (224, 224, 3), dtype=np.uint8)
    moon = Image.new("RGB", (224, 224))
    ImageDraw.Draw(moon).ellipse([100, 100, 106, 106], "white")
    pictures = [np.full((224, 224, 3), 255, np.uint8), noise, np.asarray(moon)]
    assert list(map(is_blank, pictures)) == [True, True, False]
