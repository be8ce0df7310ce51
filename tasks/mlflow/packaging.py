"""A model folder as an MLflow pyfunc that needs no installed vqg."""

import warnings
from importlib.metadata import version
from pathlib import Path

import mlflow
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import Array

import vqg_models

# What vqg_models and serving.py import, and what those need without declaring it. vqg itself is on no index, so a
# requirement of that name would install a stranger's package.
LIBRARIES = (
    *("huggingface-hub", "imagehash", "mlflow", "nltk", "numpy", "onnx", "onnx-ir", "onnxruntime", "pandas", "peft"),
    *("pillow", "pillow-heif", "pycocoevalcap", "safetensors", "scikit-learn", "scipy", "textblob", "threadpoolctl"),
    *("timm", "tokenizers", "torch", "torchvision", "transformers", "httpx", "num2words", "tenacity"),
)
_OPTIONS = {"n": ("long", 5), "seed": ("long", -1), "premise_check": ("boolean", True)} | dict.fromkeys(
    ["caption", "style", "starts_with", "sampler", "about", "instruction"], ("string", "")
)


def requirements() -> list[str]:
    """As installed, without a build's label such as +cpu, which no index has."""
    return [f"{name}=={version(name).partition('+')[0]}" for name in LIBRARIES]


def package(model: Path, target: Path) -> None:
    answer = [ColSpec(Array("string"), name) for name in ("questions", "question_ids", "answers")]
    answer += [ColSpec(Array("double"), "confidence"), ColSpec("string", "style"), ColSpec("string", "error")]
    signature = ModelSignature(
        Schema([ColSpec("string", "image")]),
        Schema(answer),
        ParamSchema([ParamSpec(name, kind, default) for name, (kind, default) in _OPTIONS.items()]),
    )
    with warnings.catch_warnings(action="ignore"):  # Advice on signatures.
        mlflow.pyfunc.save_model(
            str(target),
            python_model=str(Path(__file__).with_name("serving.py")),
            artifacts={"model": model.as_uri()},
            code_paths=[str(Path(vqg_models.__file__).parent)],
            signature=signature,
            pip_requirements=requirements(),
        )
