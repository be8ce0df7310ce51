"""The MLflow pyfunc. This file is copied into each logged model, and run there."""

import base64
import os
import re
from pathlib import Path
from typing import Any

import mlflow
from pandas import DataFrame

from vqg_models.errors import VqgError

NOT_BASE64 = "not a picture: send the file's bytes as base64, or as a data: address"
_DATA_ADDRESS = re.compile(r"^\s*data:[^,]{0,200};base64,", re.I)


class QuestionModel(mlflow.pyfunc.PythonModel):
    """Takes a column `image` of base64 files, never paths: a caller must not make the server read its own disk."""

    def load_context(self, context: Any) -> None:
        from vqg_models.questioner import Questioner
        from vqg_models.recipe import stored_recipe

        # Whoever serves the model names its servers. Neither its folder nor a caller can.
        folder = Path(context.artifacts["model"])
        servers = stored_recipe(folder).servers(os.environ.get("VQG_SERVER"), os.environ.get("VQG_JUDGE_SERVER"))
        self.questioner = Questioner(folder, servers=servers)

    def predict(self, context: Any, model_input: DataFrame, params: dict[str, Any] | None = None) -> Any:
        options = {name: value for name, value in (params or {}).items() if value not in ("", -1)}
        files = list(map(_file, model_input["image"]))
        try:
            answers = iter(self.questioner.ask([file for file in files if file is not None], **options))
        except VqgError as error:
            raise mlflow.exceptions.MlflowException.invalid_parameter_value(str(error)) from None
        rows = []
        for file in files:
            answer: Any = {"error": NOT_BASE64} if file is None else next(answers)
            lists = {name: answer.get(name, []) for name in ("questions", "question_ids", "confidence")}
            lists["answers"] = [text or "" for text in answer.get("answers", [])]
            rows.append(lists | {name: answer.get(name, "") for name in ("style", "error")})
        return rows


def _file(entry: object) -> bytes | None:
    """The bytes of base64 in either alphabet, bare or in a data: address. None for anything else."""
    if not isinstance(entry, str):
        return None
    text = "".join(_DATA_ADDRESS.sub("", entry).split()).rstrip("=")
    padding = "=" * (-len(text) % 4)
    try:
        return base64.b64decode(text + padding, altchars=b"-_", validate=True)
    except ValueError:
        return None


mlflow.models.set_model(QuestionModel())
