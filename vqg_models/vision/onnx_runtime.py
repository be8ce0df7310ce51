"""Imports ONNX Runtime with its telemetry off."""

import importlib
import os
import sys
from typing import Any

SWITCH = "ORT_DISABLE_TELEMETRY"


def import_quietly(module: str) -> Any:
    """It reads the switch as it is imported, so the host's environment is changed for that long only."""
    if "onnxruntime" in sys.modules or SWITCH in os.environ:
        return importlib.import_module(module)
    os.environ[SWITCH] = "1"
    try:
        return importlib.import_module(module)
    finally:
        os.environ.pop(SWITCH, None)
