"""Model folders of formats 1 and 2, as today's. Nothing is rewritten, and no other code here knows of them."""

from typing import Any

from vqg_models.vision.pretrained import SMOLVLM

_PREMISE_CHECKS = {
    "best": {"strength": 1.0, "trust": 1.0},
    "starter": {"strength": 0.35, "trust": 1.5},
    "vlm": {"strength": 0.35, "trust": 1.5},
    "ensemble": {"strength": 0.5, "trust": 1.0},
}
_TENSOR_NAMES = {"spread.mean": "batch_norm.running_mean", "spread.variance": "batch_norm.running_var"}


def present_card(card: dict[str, Any]) -> dict[str, Any]:
    if card["format"] == 1:
        card["settings"] = card.pop("recipe")
    if card["format"] <= 2:  # The name stood for the kind, the judge and a pool's members.
        card["settings"].setdefault("pools_caption", False)  # An MDN that does not say reads the last state.
        name = card["kind"] = card["name"]
        card["judge"] = {"kind": "premise", "settings": _PREMISE_CHECKS[name]} if name in _PREMISE_CHECKS else None
        if name == "vlm":  # It was never taught to end its turn.
            card["drawing"] = {"max_tokens": 16, "ends_at_mark": True}
        if name == "starter" and card["settings"]["base"] == SMOLVLM:  # It holds no weights, and so is today's.
            card["judge"] = {"kind": "critic", "settings": {}}
        if name == "ensemble":
            card["settings"] = {"shares": [("vlm", 0.65), ("best", 0.35)]}
    return card


def present_tensor_name(name: str) -> str:
    return _TENSOR_NAMES.get(name, name)


def present_adapter_name(name: str) -> str:
    """An adapter's tensors were named within SmolVLM's language model, and not as peft names them in the whole."""
    return f"base_model.model.model.text_model.{name}" if name.startswith("layers.") else name


def present_encoder(spec: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had one way to make int8, and did not name it."""
    if spec["precision"] == "int8" and not spec.get("quantisation"):
        spec["quantisation"] = {"seven_bits": True, "kept_in_fp32": "/(fc2|blocks.0)/", "block_size": 128}
    return spec
