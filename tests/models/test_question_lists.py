"""Replies as large and small models write them."""

from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from vqg_models.chat.attempts import Written, understood
from vqg_models.chat.chat import BadReply, Prompt
from vqg_models.generators.question_lists import LONGEST, read_questions
from vqg_models.streams import for_some

A, B = "What's the dog's name?", "Where are they going?"


def read(reply):
    return understood(Prompt(None, "", read_questions, 100), Written(reply))


@pytest.mark.parametrize(
    "reply",
    [
        f"{A}\n{B}",
        f" {A} {B}<end_of_utterance>",
        f"1. {A} 2. {B}",
        f"1.{A}\r\n2){B}\n3. {A}\n4. Why is the",
        f"Sure! Here are 2 questions:\n\n1. **{A}**\n2. **{B}**\n\nShall I write a story too?",
        f"**1. Pets:** {A} (It builds rapport.)\n**2. Travel:** *{B}*",
        f"### Questions\n- {A}\n* {B}\n\n---\nLet me know if you want more!",
        f"### 1. Pets\n{A}\n### 2. Travel\n> {B}",
        f'1. "{A}"\n2. “{B}”',
        f"Q1: {A}\nA: Rex.\nQuestion 2: {B}\nAnswer: Home.",
        f"Of course! {A}\nThey look busy. {B}\nWould you like more questions?",
        f"Here are two questions about the picture: 1. {A} 2. {B}",
        f"<think>\n1. Is it a cat?\n</think>\n(a) x\na) {A}\nb) {B}",
        f"Is it a cat? No.</think>{A}\n{B}",
        f"[THINK]Is it a cat?[/THINK]• {A}\n• {B}",
        f'```json\n{{"questions": ["{A}", "{B}"]}}\n```',
        f'Here you are:\n[\n  {{"question": "{A}", "answer": "Rex"}},\n  {{"question": "{B}"}}\n]',
        f"['x']\n| 1 | {A} |\n| 2 | {B} |",
        f"1. 🐶 {A} 🐾\n2. `{B}`",
        f"<ol><li>{A}</li>\n<li>{B}</li></ol>",
        f"1. \x1b[31m{A}\x1b[0m\x07\n2. \u202e{B}",
        '["What\\u0007\'s the dog\'s name?", "Where are they \\ud83dgoing?"]',
    ],
)
def test_every_layout_gives_the_same_questions(reply):
    assert read(reply) == [A, B]


@pytest.mark.parametrize(
    "question",
    [
        'Why does the sign say "Got milk?" in red?',
        'Who wrote "Why not?"',
        '"Stop" is written on what?',
        "Is that Mrs. Smith outside St. Paul's?",
        "Which is older: Big Ben or the bridge?",
        "3 dogs live here, so who walks them?",
        "1.5 litres is how many of those cups?",
        "Was it taken at 10:30?",
        "Would you like to live there?",
        "这只狗叫什么名字？",
        "この犬は何歳ですか。",
        "ما اسم الكلب؟",
        "سگ‌ها کجا می‌روند؟",
        "¿Cómo se llama el perro?",
        "Où va le chien ?",
        "Πώς λέγεται ο σκύλος;",
        "Ի՞նչ է շան անունը։",
    ],
)
def test_a_question_is_kept_as_it_was_written(question):
    assert read(question) == read(f"Questions:\n1. {question}") == [question]


def test_other_scripts_number_their_lists_in_their_own_ways():
    assert read("好的：\n1、狗叫什么？二、他们去哪里？\n③ 谁拍的？") == [
        "狗叫什么？",
        "他们去哪里？",
        "谁拍的？",
    ]
    assert read("١. ما اسم الكلب؟ ٢. أين هم؟") == ["ما اسم الكلب؟", "أين هم؟"]


@pytest.mark.parametrize(
    "reply",
    [
        *("A dog on a beach.", "1.\n2.\n???", "<think>What is it?", f"Why {'so ' * LONGEST}?", '["'),
        "I'm sorry, I can't see pictures. How can I help you instead?",
    ],
)
def test_a_reply_without_a_question_is_bad(reply):
    assert isinstance(read(reply), BadReply)


@given(
    st.lists(st.text(max_size=6) | st.sampled_from(["Why", "?", "\n1. ", "\x1b", "\x9b", '["', '"', "\\u001b", "\r"]))
)
def test_what_is_read_is_one_line_without_control_characters(pieces):
    for question in read("".join(["- Is it?\n" * ('["' not in pieces), *pieces, '\n\n"Who is he?"'])):
        assert question == question.strip() and len(question) <= LONGEST
        assert not any(character < " " or "\x7f" <= character <= "\x9f" for character in question)


@given(st.lists(st.integers(0, 5)), st.integers(1, 4))
def test_some_of_a_stream_are_processed_and_all_keep_their_places(items, gap):
    results = for_some(lambda some: [-one for one in some], items, lambda one: one > 3, gap)
    assert list(results) == [(one, -one if one > 3 else None) for one in items]


def test_one_wanted_item_does_not_hold_back_an_endless_stream():
    assert next(for_some(list, count(1), lambda one: one == 1)) == (1, 1)
