"""The MLflow pyfunc. This file is copied into each logged model, and run there."""

import base64
import binascii
from pathlib import Path
from typing import Any

import mlflow
from pandas import DataFrame

from vqg_models.errors import VqgError


class QuestionModel(mlflow.pyfunc.PythonModel):
    """Takes a column `image` of base64 files, never paths: a caller must not make the server read its own disk."""

    def load_context(self, context: Any) -> None:
        from vqg_models.questioner import Questioner

        self.questioner = Questioner(Path(context.artifacts["model"]))

    def predict(self, context: Any, model_input: DataFrame, params: dict[str, Any] | None = None) -> Any:
        options = {name: value for name, value in (params or {}).items() if value not in ("", -1)}
        try:
            answers = self.questioner.ask(map(_file, model_input["image"]), **options)
        except VqgError as error:
            raise mlflow.exceptions.MlflowException.invalid_parameter_value(str(error)) from None
        return [{"questions": answer.get("questions", []), "error": answer.get("error", "")} for answer in answers]


def _file(text: str) -> bytes:
    try:
        return base64.b64decode(text)
    except (binascii.Error, ValueError):
        return b"not base64"


mlflow.models.set_model(QuestionModel())
