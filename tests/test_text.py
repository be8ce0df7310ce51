import pytest
from hypothesis import given
from hypothesis import strategies as st
from nltk.tokenize import NLTKWordTokenizer

from vqg_models.text import PUNCTUATION, is_malformed, render, tokenize
from vqg_models.vocabulary import UNKNOWN, Vocabulary

WORDS = st.sampled_from(["what", "Is", "a", "cannot", "wanna", "gonna", "42", "dog", "more", "tis", "d", "ye", "n"])


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("What's the dog's name?", "what 's the dog 's name"),
        ("Why can’t he go (now)?", "why ca n't he go now"),
        ('Who wrote "stop", and why...?', "who wrote stop and why"),
        ("a\r\nb\u2028c ||| d\\", "a b c d"),
        ("这是iPhone 15吗？", "这 是 iphone 15 吗"),
        ("นี่คือ", "นี่ คื อ"),
        ("ما هذا، يا أبي؟", "ما هذا يا أبي"),
    ],
)
def test_tokens(text, tokens):
    assert tokenize(text) == tokens.split()


@given(st.lists(WORDS, max_size=8), st.sampled_from(["", "?", " ?"]))
def test_the_shortcut_for_plain_text_agrees_with_nltk(words, end):
    text = " ".join(words) + end
    assert tokenize(text) == [token for token in NLTKWordTokenizer().tokenize(text.lower()) if token not in PUNCTUATION]


@given(st.text())
def test_no_token_can_break_a_line_or_a_field(text):
    assert all(token.isprintable() and not {" ", "|"} & set(token) for token in tokenize(text))


@pytest.mark.parametrize(
    "question", ["What's on TV?", "Why can't I see the dogs?", "Isn't it $5?", "Are they gonna win?"]
)
def test_questions_read_as_they_were_written(question):
    assert render(tokenize(question)) == question


@pytest.mark.parametrize(
    "question", ["这是什么？", "これは何ですか？", "ما هذا؟", "Τι είναι αυτό;", "Что это?", "Is that 寿司 fresh?"]
)
def test_a_question_in_another_script_keeps_its_own_end_mark(question):
    assert render(tokenize(question)) == question
    assert not is_malformed(question, tokenize(question))


@pytest.mark.parametrize(
    ("text", "malformed"),
    [
        ("What is the name of the dog?", False),
        ("What is the", True),
        ("What is the the dog?", True),
        ("Is it on the bed on the bed?", True),
        ("What is the <unk>?", True),
        ("?", True),
        ("What is it;", True),
        ("妈妈在哪里？", False),
        ("这是什么什么？", True),
    ],
)
def test_malformed(text, malformed):
    assert is_malformed(text, tokenize(text)) == malformed


def test_extending_a_vocabulary_keeps_its_numbers():
    first = Vocabulary().extended({"dog": 3, "cat": 5, "rare": 1}, 2)
    second = first.extended({"bird": 9, "dog": 2}, 2)
    assert second.encode(["cat", "dog"]) == first.encode(["cat", "dog"])
    assert first.encode(["rare", "bird"]) == [UNKNOWN, UNKNOWN]
    assert second.decode(second.encode(["bird"])) == ["bird"]
