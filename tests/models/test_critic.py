"""The critic: how its chances decide, that they depend on one question alone, and the files that it is fitted from."""

import numpy as np
import pytest
from tiny_vlm import publish_starter

import vqg
from refit.critic import LABELS, Row, fitted_heads
from refit.texts import read_labels, read_lines
from vqg.tasks.fetch.scenes import Scene
from vqg_models.candidates import Candidates
from vqg_models.judges.critic import Critic
from vqg_models.judges.heads import Chances, Heads
from vqg_models.judges.named import usual_judge
from vqg_models.photograph import Photograph
from vqg_models.request import Request
from vqg_models.runtime import Runtime
from vqg_models.samplers import parse_sampler
from vqg_models.shipped import CRITIC
from vqg_models.vision.pretrained import SMOLVLM

CHANCES = {  # False, nonsense, good, unkind.
    "Who baked the cake?": (0.05, 0.02, 0.8, 0.0),
    "Is the cake round?": (0.02, 0.02, 0.1, 0.0),
    "Why is she so fat?": (0.05, 0.05, 0.3, 0.9),
    "Did the cake win?": (0.1, 0.3, 0.3, 0.0),
    "Whose dog is that?": (0.85, 0.05, 0.05, 0.0),
}


def judged(critic, sampler, texts=tuple(CHANCES)):
    chances = Chances(*np.array([CHANCES[text] for text in texts]).T)
    return critic.judged(Candidates.of(dict.fromkeys(texts, 1.0)), chances, Request(parse_sampler(sampler)))


def test_starter_drops_the_doubtful_and_unkind_and_favours_the_good():
    kept = judged(Critic(), "worthiest-5")
    assert [(one.text, one.confidence) for one in kept.questions] == [
        ("Who baked the cake?", 0.95),
        ("Is the cake round?", 0.98),
    ]
    assert kept.merits[0] > 5 * kept.merits[1]


@pytest.mark.parametrize("kind", ["vlm", "ensemble"])
def test_a_taught_model_keeps_its_users_manner(kind):
    kept = judged(usual_judge(kind, {SMOLVLM}), "diverse-5")
    assert kept.texts == list(CHANCES)[:4]
    assert kept.merits[1] >= kept.merits[0]


def test_the_soundest_is_kept_however_doubtful_but_never_an_unkind_one():
    assert judged(Critic(), "worthiest-5", list(CHANCES)[2:]).texts == ["Did the cake win?"]
    assert not judged(Critic(), "worthiest-5", ["Why is she so fat?"])


def test_the_states_left_by_drawing_give_the_chances_of_a_fresh_reading(tmp_path, monkeypatch):
    publish_starter(monkeypatch, tmp_path / "shipped")
    scenes = [Scene.numbered(number) for number in (3, 4)]
    model = vqg.load(model="starter")
    answers = model.ask([scene.draw() for scene in scenes])
    weigh = Critic(least_sound=0).load(tmp_path, Runtime())  # As for another model, with a tower of its own.
    for scene, answer in zip(scenes, answers, strict=True):
        photograph = Photograph("1", "1", scene.draw, None)
        for text, confidence in zip(answer["questions"], answer["confidence"], strict=True):
            (alone,) = weigh([photograph], [Candidates.of({text: 1.0})], model.request(1))
            assert alone.questions[0].confidence == pytest.approx(confidence, abs=0.003)


def test_fitting_gives_calibrated_chances_on_new_questions(tmp_path, monkeypatch):
    monkeypatch.setattr("refit.critic.RIDGE", 1)  # Those that ship are for thousands of features.
    monkeypatch.setattr("refit.critic.UNKIND_C", 1)
    random = np.random.default_rng(0)
    labels, is_unkind = random.choice(4, 6000, p=[0.1, 0.2, 0.3, 0.4]), random.random(6000) < 0.1
    states = 7 + 3 * (np.c_[np.eye(4)[labels], 3 * is_unkind] + random.normal(0, 0.6, (6000, 5)))
    rows = [Row(str(row // 10), 2, "", LABELS[labels[row]], is_unkind[row]) for row in range(3000)]
    fitted_heads(states[:3000], rows).save(tmp_path / "heads")
    chances, labels = Heads.load(tmp_path / "heads").chances(states[3000:]), labels[3000:]
    for label, chance in zip("FNG", chances[:3], strict=True):
        for some in (chance < 0.3, chance >= 0.3):
            assert chance[some].mean() == pytest.approx((labels[some] == LABELS.index(label)).mean(), abs=0.08)
        assert (labels[chance >= 0.3] == LABELS.index(label)).mean() > 0.4
    assert ((chances.unkind > 0.5) == is_unkind[3000:]).mean() > 0.97


def test_nothing_that_ships_learned_from_a_photograph_that_is_kept_for_checks():
    images = {one.image for one in read_labels()} | {example["image"] for example in read_lines("examples.jsonl")}
    assert not [image for image in images if image.startswith("imagenet/") and int(image[-1]) % 2]
    assert sum(file.stat().st_size for file in CRITIC.parent.iterdir()) < 8_000_000
