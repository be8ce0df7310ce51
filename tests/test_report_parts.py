"""The parts of the report that need no browser."""

from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from vqg.tasks.report.comparison import LINE, spaced
from vqg.tasks.report.gallery import MAX_QUESTIONS, listed


@given(st.lists(st.integers(0, 300), min_size=1, max_size=17).map(sorted))
def test_labels_keep_their_order_a_line_apart_and_inside_the_figure(wanted):
    heights = spaced(wanted, 300)
    assert all(lower - upper >= LINE for upper, lower in pairwise(heights))
    assert heights[0] >= 0 and heights[-1] <= 300


def test_a_card_shows_a_new_question_however_rare_and_counts_what_it_leaves_out():
    seen = [f"is it {number}" for number in range(MAX_QUESTIONS + 10)]
    card = listed([*seen, *seen, "Is it new?"], set(seen))
    assert card["shown"] == [*((text, False) for text in seen[:4]), ("Is it new?", True)]
    assert [text for text, _ in card["more"]] == seen[4 : MAX_QUESTIONS - 1]
    assert card["left_out"] == 11


def test_a_card_does_not_show_silence_as_a_new_question():
    assert listed(["?", "", "Why?"], {"why"})["shown"] == [("Why?", False)]
