"""What makes a reply of no use, and how it is asked for again. This holds wherever the model runs."""

import re
from dataclasses import replace
from typing import NamedTuple

from vqg_models.chat.chat import BadReply, Prompt, T

ATTEMPTS = 3
RETRY_TEMPERATURE = 0.5  # At 0 the model would only say the same again.

_THINK = "(?:think|thinking|thought|reasoning)"
THOUGHTS = re.compile(rf"\A.*[<\[◁]/{_THINK}[>\]▷]|\A\s*[<\[◁]{_THINK}[>\]▷].*", re.DOTALL | re.IGNORECASE)
_NOT_TEXT = re.compile(
    r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff]"
)


class Written(NamedTuple):
    text: str
    is_cut_off: bool = False


def plain(text: str) -> str:
    """Without what a terminal would obey, or a file could not hold."""
    return _NOT_TEXT.sub("", text).strip()


def understood(prompt: Prompt[T], written: Written) -> T | BadReply:
    text = plain(THOUGHTS.sub("", written.text))
    if written.is_cut_off:
        return BadReply(f"the model's reply was cut off at {prompt.max_tokens:,} tokens")
    if not text:
        return BadReply("the model's reply was empty")
    try:
        return prompt.read(text)
    except BadReply as bad:
        return bad


def again(prompt: Prompt[T], written: Written) -> Prompt[T]:
    """The next attempt, after `written` was of no use."""
    max_tokens = prompt.max_tokens * (2 if written.is_cut_off else 1)
    temperature = max(prompt.temperature, RETRY_TEMPERATURE)
    return replace(prompt, max_tokens=max_tokens, temperature=temperature, seed=prompt.seed + 1)
