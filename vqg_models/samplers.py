"""Samplers by name."""

import re
from dataclasses import dataclass

from vqg_models.errors import VqgError
from vqg_models.generators.recurrent.recipes import Recipe

MAX_SAMPLES = 10_000
MAX_BEAMS = 200

_VALUE, _COUNT = r"(?P<value>\d{1,6}(?:\.\d+)?)", r"(?P<count>\d{1,12})"
# kind: (how it is written, its pattern)
FORMS = {
    "normal": ("N1-100", rf"N{_VALUE}-{_COUNT}"),
    "uniform": ("U10-500", rf"U{_VALUE}-{_COUNT}"),
    "greedy": ("greedy", r"greedy|max"),
    "beam": ("beam-8", r"beam-(?P<value>\d{1,6})"),
    "beams": ("beams-5", rf"beams-{_COUNT}"),
    "diverse-beam": ("diverse-beam-5", rf"diverse-beam-{_COUNT}(?:-{_VALUE})?"),
    "temperature": ("temperature-0.7-5", rf"sample|temperature-{_VALUE}(?:-{_COUNT})?"),
    "top-k": ("top-k-10-5", rf"top-k-(?P<value>\d{{1,6}})(?:-{_COUNT})?"),
    "nucleus": ("nucleus-0.9-5", rf"nucleus-{_VALUE}(?:-{_COUNT})?"),
    "diverse": ("consensus, diverse-5", rf"consensus|diverse-{_COUNT}"),
    "explore": ("explore-500", rf"explore-{_COUNT}"),
}


@dataclass(frozen=True)
class Sampler:
    name: str
    kind: str
    value: float  # A scale, temperature, k, p, beam width or diversity penalty.
    count: int  # Questions a photograph.

    @property
    def is_latent(self) -> bool:
        return self.kind in ("normal", "uniform")

    def suits(self, recipe: Recipe) -> bool:
        if self.is_latent:
            return recipe.network == "vae"
        return recipe.network != "none" or self.kind in ("diverse", "explore")

    def starts(self, other: "Sampler") -> bool:
        """Whether this sampler's questions are the first of a longer one's."""
        drawn = self.is_latent or self.kind in ("temperature", "top-k", "nucleus")
        return drawn and (self.kind, self.value) == (other.kind, other.value) and self.count < other.count


def parse_sampler(name: str) -> Sampler:
    for kind, (_, pattern) in FORMS.items():
        if match := re.fullmatch(pattern, name):
            given = match.groupdict()
            sampler = Sampler(name, kind, float(given.get("value") or 1), int(given.get("count") or 1))
            most = MAX_BEAMS if "beam" in kind or kind == "diverse" else MAX_SAMPLES
            if not 1 <= (sampler.value if kind == "beam" else sampler.count) <= most:
                raise VqgError(f"Sampler {name}: its count must be from 1 to {most:,}.")
            if (sampler.value < 0.01 and kind in ("temperature", "top-k", "nucleus")) or (
                kind == "nucleus" and sampler.value > 1
            ):
                raise VqgError(f"Sampler {name}: {sampler.value:g} is out of range for {kind}.")
            return sampler
    raise VqgError(f"Unknown sampler '{name}'. They are written like: {', '.join(form for form, _ in FORMS.values())}.")
