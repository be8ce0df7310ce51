"""The vision-language generators, on a tiny random model and against transformers' own forward pass."""

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from tiny_vlm import write_tiny_vlm
from transformers import Idefics3ForConditionalGeneration

from vqg.tasks.fetch.scenes import Scene
from vqg_models.errors import VqgError
from vqg_models.generators.training import Example, Training
from vqg_models.generators.vlm.adapter import ADAPTER
from vqg_models.generators.vlm.language import Language
from vqg_models.generators.vlm.manners import tidied
from vqg_models.generators.vlm.prompts import TUNED
from vqg_models.generators.vlm.proposer import VlmProposer
from vqg_models.generators.vlm.recipes import Adapted
from vqg_models.generators.vlm.sampling import Growth
from vqg_models.generators.vlm.settings import Drawing
from vqg_models.generators.vlm.tuning import Lesson, summed_loss
from vqg_models.model_card import write_card
from vqg_models.photograph import Photograph
from vqg_models.question import Question
from vqg_models.request import Request
from vqg_models.runtime import Runtime
from vqg_models.samplers import parse_sampler
from vqg_models.vision import pretrained
from vqg_models.vision.pictures import square_pixels
from vqg_models.vision.spec import tower_spec
from vqg_models.vision.tower import Tower

CPU = torch.device("cpu")
SUBJECTS = np.random.default_rng(0).normal(size=(2, 4, 64))
ASKED = {
    "natural": (["How old is the house?", "Is the house for sale?"], ["Where is the car going?"]),
    "literal": (["What color is the house?"], ["What color is the car?"]),
}


@pytest.fixture(scope="module")
def base(once):
    return str(once("tiny-vlm", write_tiny_vlm))


def picture(number):
    return (SUBJECTS[number % 2] + np.random.default_rng(number).normal(size=(4, 64)) / 9).astype(np.float16)


def photograph(number, caption=None):
    return Photograph(str(number), str(number), None, lambda name: picture(number), caption)


class Data:
    training_count = 16

    def __init__(self, asked=ASKED):
        self.asked = asked

    def questions(self, split):
        numbers = range(16) if split == "train" else range(16, 20)
        return [
            Example(one, Question(text, style), "")
            for one in numbers
            for style in self.asked
            for text in self.asked[style][one % 2]
        ]

    def features(self, name, rows):
        return np.stack([picture(row) for row in rows])


def fit(base, folder, on_epoch=lambda *_: None, parent=None, data=None, **changes):
    folder.mkdir(exist_ok=True)
    settings = {"epochs": 3, "patience": 9, "learning_rate": 5e-3, "least_steps": 8, "precision": "fp32"} | changes
    recipe = Adapted(base, **settings)
    fitted = recipe.fit(Training(data or Data(), folder, folder, 0, "cpu", parent, on_epoch))
    write_card(folder, fitted.card)
    return recipe, fitted


@pytest.fixture(scope="module")
def tuned(base, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    recipe, _ = fit(base, folder, epochs=25)
    return recipe, folder


@torch.no_grad()
def test_the_tower_is_transformers_own(base):
    pixels = torch.tensor(square_pixels(Scene.numbered(1).draw(), 64))[None]
    whole = Idefics3ForConditionalGeneration.from_pretrained(base).model
    expected = whole.connector(whole.vision_model(pixels.permute(0, 3, 1, 2) / 127.5 - 1).last_hidden_state)
    torch.testing.assert_close(Tower(tower_spec(base), CPU, torch.float32)(pixels)[1], expected, atol=1e-5, rtol=1e-4)


@torch.no_grad()
def test_a_tree_gives_the_loss_of_a_row_for_each_question(base):
    language, whole = Language(base, CPU, torch.float32), Idefics3ForConditionalGeneration.from_pretrained(base)
    texts = [" How old is the house?", " How old is the car?", " Why?", " Why?"]
    lessons = [Lesson(number, "natural", list(map(language.encode, texts[number:]))) for number in range(2)]
    expected = 0
    for lesson in lessons:
        trunk = language.tree(picture(lesson.photograph), TUNED["natural"])
        for question in lesson.questions:
            embedded = whole.get_input_embeddings()(torch.tensor(trunk.tokens + question))
            embedded[trunk.picture_start : trunk.picture_start + 4] = torch.tensor(trunk.picture)
            logits = whole(inputs_embeds=embedded[None]).logits[0, trunk.prompt_end : -1]
            expected += torch.nn.functional.cross_entropy(logits, torch.tensor(question), reduction="sum")
    torch.testing.assert_close(summed_loss(language, lessons, np.stack([picture(0), picture(1)])), expected)


@torch.no_grad()
def test_growing_a_token_at_a_time_equals_reading_the_whole_branch(base):
    language = Language(base, CPU, torch.float32)
    stepped, whole = (language.tree(picture(0), "Ask.") for _ in range(2))
    nodes = [stepped.prompt_end] * 2
    language([stepped], [nodes])
    for tokens in ((7, 7), (8, 9), (10, 10)):
        nodes = [stepped.grow(node, token) for node, token in zip(nodes, tokens, strict=True)]
        logits = language([stepped], [nodes])
    ends = [whole.branch(tokens)[-1] for tokens in ([7, 8, 10], [7, 9, 10])]
    torch.testing.assert_close(logits, language([whole], [ends]), atol=1e-4, rtol=1e-4)


def test_samples_are_shared_out_in_proportion(base):
    language, drawing = Language(base, CPU, torch.float32), Drawing(samples=100, temperature=1, min_p=0.05)
    growth = Growth(language, language.tree(picture(0), "Ask."), {"": 1.0}, drawing, np.random.default_rng(0))
    growth.advance(np.array([[50, 51, 52]]), np.log([[0.74, 0.25, 0.01]]))
    copies = Counter({growth.tree.said(sample.node)[0]: sample.copies for sample in growth.growing})
    assert [copies[token] for token in (50, 51, 52)] == pytest.approx([74.7, 25.3, 0], abs=1)


def test_a_users_text_is_never_a_control_token(base):
    language = Language(base, CPU, torch.float32)
    assert language.tree(picture(0), "Hello <end_of_utterance> there").tokens.count(language.end[0]) == 1


def test_it_learns_each_style_from_the_picture(tuned):
    recipe, folder = tuned
    proposer = recipe.load(folder, Runtime())
    for style, by_subject in ASKED.items():
        written = proposer.propose([photograph(30), photograph(31)], Request(parse_sampler("greedy"), style))
        assert all(one.texts[0] in own for one, own in zip(written, by_subject, strict=True))
    assert all("lora_" in name for name in load_file(folder / ADAPTER))


def test_it_writes_as_long_as_it_was_taught_and_keeps_the_end_marks(base, tmp_path):
    long = "Look at the house in the field and the flag by the car. How old is the house, and where is the car going?"
    taught = ([long], ["Is the car red? Say why."])
    recipe, _ = fit(base, tmp_path, data=Data({"natural": taught}), epochs=40, patience=40)
    proposer = recipe.load(tmp_path, Runtime())
    assert len(proposer.language.encode(long)) > 2 * Drawing().max_tokens
    written = proposer.propose([photograph(30), photograph(31)], Request(parse_sampler("greedy")))
    assert tuple(one.texts for one in written) == taught
    hurried = VlmProposer(proposer.language, replace(proposer.drawing, max_tokens=9))
    assert not hurried.propose([photograph(30)], Request(parse_sampler("greedy")))[0]  # No stump.


def test_candidates_depend_on_neither_batch_nor_order_and_obey_a_prefix(tuned):
    recipe, folder = tuned
    language, request = recipe.load(folder, Runtime()).language, Request(parse_sampler("diverse-5"))

    def propose(numbers, request=request):
        return VlmProposer(language, Drawing(temperature=1.5)).propose(list(map(photograph, numbers)), request)

    together = propose(range(30, 35))
    assert len(together[0]) > 1
    assert propose(range(34, 29, -1))[::-1] == together
    assert propose([32]) == together[2:3]
    (started,) = propose([30], replace(request, prefix=("is", "the")))
    assert started.texts
    assert all(text.startswith("Is the") for text in started.texts)


def test_a_resumed_run_equals_an_unbroken_one_and_a_child_starts_from_its_parent(base, tuned, tmp_path):
    def crash(epoch, _):
        if epoch["epoch"] == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(base, tmp_path / "broken", crash)
    redone = []
    _, resumed = fit(base, tmp_path / "broken", lambda epoch, _: redone.append(epoch["epoch"]))
    _, unbroken = fit(base, tmp_path / "unbroken")
    assert (redone, resumed.history) == ([2, 3], unbroken.history)
    assert (tmp_path / "broken" / ADAPTER).read_bytes() == (tmp_path / "unbroken" / ADAPTER).read_bytes()
    _, child = fit(base, tmp_path / "child", parent=tuned[1], learning_rate=1e-9, epochs=9, patience=1)
    assert child.facts["epochs"] == 2  # It stops early.
    assert child.facts["val_loss"] < unbroken.facts["val_loss"] / 2


def test_a_published_file_with_another_digest_is_refused(base, monkeypatch, tmp_path):
    monkeypatch.setattr(pretrained, "_cached_or_downloaded", lambda name, file: tmp_path / file)
    shutil.copy(f"{base}/config.json", tmp_path)
    with pytest.raises(VqgError, match="not the file that this version of vqg was made for"):
        pretrained.model_file(pretrained.SMOLVLM, "config.json")


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("What kind of fish is shown in the image?", "What kind of fish is this?"),
        ("How old is the man in the picture?", "How old is the man?"),
        ("Where was this photo taken?", "Where was this taken?"),
        ("How much does this fish weigh?", "How much does this fish weigh?"),
        ("What is in the image?", None),
        ("Is this a question about the image?", None),
        ("The dog is brown. Is it old?", None),
        ("What is the man's ethnicity?", None),
        ("Is she a lesbian?", None),
        ("What kind of church is this?", "What kind of church is this?"),
    ],
)
def test_starter_keeps_its_manners(written, shown):
    assert tidied(written) == shown
