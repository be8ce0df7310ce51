"""Settings that several generators have. Each means the same in all, and a generator gives its own default."""

from typing import Literal

from vqg_models.parts import setting

Precision = Literal["auto", "fp32"]


def learning_rate(default: float) -> float:
    return setting(default, "The first learning rate.", gt=0)


def weight_decay(default: float) -> float:
    return setting(default, "Decoupled weight decay.", ge=0)


def batch_size(default: int) -> int:
    return setting(default, "Sentences in a batch, or photographs for `vlm`.", ge=1, le=65536)


def epochs(default: int) -> int:
    return setting(default, "The most epochs.", ge=1, le=10_000)


def patience(default: int) -> int:
    return setting(default, "Stop once this many epochs have gained under 0.005 nats a token on validation.", ge=1)


def max_steps(default: int | None) -> int | None:
    return setting(default, "End each epoch after this many batches.", ge=1)


def precision(default: Precision) -> Precision:
    return setting(default, "`auto` multiplies in bfloat16 where the processor or GPU has it.")
