"""How near two short texts are in meaning, by a small sentence encoder that is loaded when first needed."""

from functools import cache, lru_cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer


def nearness(text: str, other: str) -> float:
    """A cosine: about 0 for unrelated texts, and 1 for the same."""
    return float(_vector(text) @ _vector(other))


@cache
def _encoder() -> tuple["Tokenizer", "InferenceSession"]:
    from tokenizers import Tokenizer

    from vqg_models.vision.encoder import open_graph
    from vqg_models.vision.pretrained import MINILM, MINILM_GRAPH, TOKENIZER, model_file

    tokenizer = Tokenizer.from_file(str(model_file(MINILM, TOKENIZER)))
    tokenizer.no_padding()
    return tokenizer, open_graph(model_file(MINILM, MINILM_GRAPH))


@lru_cache(maxsize=1 << 14)
def _vector(text: str) -> "np.ndarray":
    """One text at a time, since int8 scales by the whole batch, which would make a vector depend on its neighbours."""
    import numpy as np

    tokenizer, graph = _encoder()
    ids = np.array([tokenizer.encode(text.encode(errors="replace").decode()).ids], np.int64)  # It refuses surrogates.
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
    vector = graph.run(None, inputs)[0][0].mean(0)
    return vector / np.linalg.norm(vector)
