"""What the language model is told, and for `starter` how its questions begin."""

TUNED = {"natural": "Ask a natural question.", "literal": "Ask a literal question."}
UNTUNED = {
    "natural": "Ask one short question that a curious friend would ask about this.",
    "literal": "Ask one short question that can be answered by looking at this.",
}

# Left free, the base model writes statements and answers as well. Each opening has its share of 48 samples.
OPENINGS = {
    "natural": {
        **{"What kind of": 8, "What type of": 3, "How old is": 2, "Where is": 3, "Where was this": 3, "Why is": 4},
        **{"Who": 3, "How long": 3, "How much": 2, "What is the": 5, "Is this": 3, "Is the": 3, "What does": 2},
        **{"What happened": 1, "How many": 1, "Did": 2},
    },
    "literal": {
        **{"What color is the": 9, "How many": 7, "What is the": 9, "Is the": 7, "What kind of": 6},
        **{"Is there": 3, "Where is the": 4, "Are the": 3},
    },
}


def instruction(task: str, caption: str | None, about: str) -> str:
    if about:
        task = f"{task.removesuffix('.').removesuffix(' about this')} about {about}."
    return f"Context: {caption.strip().rstrip('.')}.\n{task}" if caption else task
