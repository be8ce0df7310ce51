"""What a manifest says of its artifact, beside its files. A stage gives only its own."""

from typing import Any, TypedDict


class SplitSize(TypedDict):
    dataset: str
    split: str
    listed: int  # Photographs, before any check.
    images: int
    captioned: int
    questions: int


class Facts(TypedDict, total=False):
    # fetch
    outcomes: dict[str, int]
    to_retry: int
    # merge
    splits: list[SplitSize]
    audit: list[dict[str, Any]]  # The rows of audit_totals.parquet.
    synthetic: bool  # Whether the pictures are drawings. A model has this too.
    # features, and their calibration
    encoder: str  # Its id.
    precision: str
    evidence: str  # Why it has that precision.
    checked_on: list[str]  # The SHA-256 of each photograph in the check.
    photographs: int
    extracted: int  # Those that were not reused.
    # train
    model: str  # Its name.
    seed: int
    features: str  # Its backbones, in words.
    weights: dict[str, str]  # The names of the user's backbone files, by encoder.
    parent: str | None  # The name of the folder that it was fine-tuned from.
    fine_tuned: bool
    untrained: bool
    unpictured: bool
    sentences: int
    words: int
    epochs: int
    best_epoch: int
    val_loss: float
    # generate
    system: dict[str, Any]  # The fields of a Description.
    failed: dict[str, str]  # By image id, why a chat model's reply was of no use.
    # score
    results: list[dict[str, Any]]  # Each has a Result's fields, with the scores among them.
    too_few: list[dict[str, Any]]
    generate: str  # The address of the questions. The controls have none.
    train: str
    seen: list[str]
    settings: dict[str, Any]
    # any step that asked a chat model
    used: dict[str, int]  # Its requests and tokens.
