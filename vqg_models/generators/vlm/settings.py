"""The settings of the generators that use a vision-language model."""

from dataclasses import dataclass
from typing import ClassVar

from vqg_models.generators import shared_settings as shared
from vqg_models.generators.generator import Generator
from vqg_models.parts import Part, setting
from vqg_models.vision.pretrained import SMOLVLM


@dataclass(frozen=True)
class Drawing(Part):
    samples: int = 48
    samples_for_each: int = 4  # For each question asked for, where that makes more.
    temperature: float = 0.8
    # First words that vary, and then nearly the likeliest ending, make better sense than drawing boldly throughout.
    varied_tokens: int | None = None
    later_temperature: float = 0.4
    top_k: int = 64
    min_p: float = 0.02  # A token this much less likely than the likeliest is never drawn.
    max_tokens: int = 16  # After the opening. A sample that has not ended by then is dropped.
    ends_at_mark: bool = True  # At its first question mark, as opposed to where the model ends its turn.
    sharpening: float = 0.0  # A sample's weight is multiplied by its probability to this power.
    topic_bonus: float = 4.0  # Nats for a token that would bring in the topic asked about.


@dataclass(frozen=True)
class Pretrained(Generator):
    base: str = setting(
        SMOLVLM,
        "The vision-language model, by its Hugging Face name or its folder. For `chat` it may be its name on a server.",
        fixed=True,
    )

    decoding: ClassVar[Drawing] = Drawing()

    @property
    def reads_captions(self) -> bool:
        return True

    @property
    def is_slow(self) -> bool:
        return True


@dataclass(frozen=True)
class Lora(Pretrained):
    rank: int = setting(16, "The rank of `vlm`'s LoRA adapter.", fixed=True, ge=1, le=256)
    max_photographs: int | None = setting(
        None, "`vlm` trains on at most this many photographs, and those of a rare style are the last to go.", ge=10
    )
    learning_rate: float = shared.learning_rate(5e-4)
    weight_decay: float = shared.weight_decay(0.01)
    batch_size: int = shared.batch_size(16)
    epochs: int = shared.epochs(2)
    patience: int = shared.patience(1)
    max_steps: int | None = shared.max_steps(None)
    precision: shared.Precision = shared.precision("auto")  # noqa: RUF009
    scale: float = 2.0  # LoRA's alpha over its rank.
    plain: bool = False  # Follows from `base`: whether it is not built like SmolVLM, which has a fast path.
    first_layer: int = 0  # Those below it get no adapter.
    least_steps: int = 20  # In an epoch: few photographs get smaller batches.
