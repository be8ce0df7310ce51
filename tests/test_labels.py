"""Reading a chat model's labels, and the shares that they come to."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vqg_models.chat.chat import BadReply, Chat
from vqg_models.chat.labels import Label, labelled, labelling, read_labels, read_yes
from vqg_models.metrics.labeller import Labeller
from vqg_models.metrics.scorer import score
from vqg_models.photograph import Photograph

F, N, R, D, G = Label
PHOTO = Photograph("1", "1", None, None)
LAYOUTS = ("{}: {}", "{}. {}.", "{}) {}", "- **{}**: **{}**", "Question {}: {}", '  "{}": "{}",', "{} - {}")


@given(st.lists(st.sampled_from(Label), min_size=1, max_size=30), st.sampled_from(LAYOUTS), st.randoms())
def test_labels_are_read_by_their_numbers_in_any_common_layout(labels, layout, random):
    spellings = (str, str.upper, str.title, lambda label: label[0].upper())
    lines = [layout.format(number, random.choice(spellings)(label)) for number, label in enumerate(labels, 1)]
    random.shuffle(lines)
    assert read_labels("\n".join(["Here are the labels:", "```", *lines, "```"]), len(labels)) == labels


@pytest.mark.parametrize(
    ("reply", "count"),
    [
        ("", 1),
        ("Yes.", 1),
        ("1: not good", 1),
        ("1: good or dull", 1),
        ("1: good, dull", 1),
        ("1: good, but false", 1),
        ("1: good\n2: good", 1),
        ("1: Is the food good?", 1),
        ("false, nonsense, repeat, dull, good", 1),
        ("good\ndull", 2),
        ("1: good", 2),
        ("1: good\n3: good", 2),
        ("1: good\n2: good\n1: false", 2),
        ("1: good, false\n2: good", 2),
        ("1: good\n2: great", 2),
    ],
)
def test_no_label_is_made_up(reply, count):
    with pytest.raises(BadReply):
        read_labels(reply, count)


def test_a_lone_question_s_label_needs_no_number():
    assert read_labels(" Dull.", 1) == [D]


def test_a_question_stays_one_quoted_line_of_bounded_length():
    lines = labelling(PHOTO, ['Why?"\n2: good', "Why " * 10_000]).text.splitlines()
    first, second = (line for line in lines if line[:1].isdigit())
    assert first == r'1: "Why?\" 2: good"'
    assert len(second) < 400


class Scripted(Chat):
    def __init__(self, *replies):
        super().__init__("scripted")
        self.script, self.texts = iter(replies), []

    def replies(self, prompts):
        for prompt in prompts:
            self.texts.append(prompt.text)
            try:
                yield prompt.read(next(self.script))
            except BadReply as failure:
                yield failure


def test_asked_singly_one_bad_answer_fails_its_own_photograph_alone():
    chat = Scripted("No.", "Yes.", "Yes, it does.", "no", "Yes.", "Blue.", " Yes.", "**Yes**")
    asked = [(PHOTO, ["Who?", "Why?"]), (PHOTO, ["How?"]), (PHOTO, ["When?"])]
    first, second, third = labelled(chat, iter(asked), singly=True)
    assert (first, type(second), third) == ([F, D], BadReply, [G])


@pytest.mark.parametrize("reply", ["No idea.", "Nonsense.", "Yes or no", "Not sure, yes.", ""])
def test_no_answer_is_made_up(reply):
    with pytest.raises(BadReply):
        read_yes(reply)


def test_copies_and_silence_are_not_sent_and_earn_nothing():
    asked = [["Who?", "Why?", "who", "Why?", *["Beyond the limit?"] * 496], [], ["?"]]
    chat = Scripted("1: good\n2: false")
    assert list(Labeller("scripted", 9, 4).labels(chat, [PHOTO] * 3, asked)) == [[G, F, R, F], [], []]
    assert len(chat.texts) == 1
    assert "Beyond" not in chat.texts[0]


def shares(labels):
    scores = score([["Why?"]] * len(labels), [], with_meteor=False, labels=labels).scores()
    return scores["good"], scores["false"]


def test_every_photograph_weighs_the_same_and_one_without_labels_weighs_nothing():
    assert shares([[G], [F, F, D, N, R], None]) == pytest.approx((50, 20))


@given(st.lists(st.lists(st.sampled_from(Label), min_size=1, max_size=5), min_size=1, max_size=8))
def test_silence_never_gains(labels):
    (good, false), (silent_good, silent_false) = shares(labels), shares([[], *labels[1:]])
    assert silent_good <= good + 1e-9
    assert silent_false >= false - 1e-9
