"""A step's output on fixed input may change only with its version or settings. ../outputs.py says what is run.

Run `pytest tests/stages/test_versions.py` with:

VQG_RECORD=1     after raising a version. It records the outputs again, and prints those that changed.
VQG_RECORD=keys  after a change that should alter no output. It records new keys, and fails if any output changed.
VQG_NOISE=SEED   to check that no output rests on how this processor rounds.

After changing what is run, delete recorded.json and record it anew.
"""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from vqg.flows.config import load_config
from vqg.flows.plan import plan
from vqg.storage.workspace import Workspace
from vqg_models.vision.spec import EncoderSpec, Quantisation

RECORD = Path(__file__).with_name("recorded.json")


def outputs(scenes, folder):
    command = [sys.executable, Path(__file__).parents[1] / "outputs.py", scenes, folder]
    result = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | {"HF_ASSETS_CACHE": str(folder / "assets")}
    )
    assert result.returncode == 0, result.stderr
    return json.loads((folder / "outputs.json").read_text())


def changes(names, now, before):
    """A line for each text or number that differs."""
    lines = []
    for name in names:
        new, old = now[name]["output"], before[name]["output"]
        for item in old | new:
            was = old.get(item)
            if new.get(item) != (pytest.approx(was, rel=1e-6) if isinstance(was, float) else was):
                lines.append(f"{name}, {item}\n    was {was}\n    now {new.get(item)}")
    return "\n".join(lines)


def test_no_output_changes_under_an_unchanged_key(scenes, tmp_path, capsys):
    now, before = outputs(scenes, tmp_path), json.loads(RECORD.read_text()) if RECORD.exists() else {}
    known = [name for name in now if name in before]
    same_key = [name for name in known if now[name]["key"] == before[name]["key"]]
    if changed := changes(same_key, now, before):
        pytest.fail(f"These outputs changed and their keys did not. Raise the changed part's version.\n{changed}")

    keys = ", ".join(name for name in now if name not in same_key)
    gone = ", ".join(name for name in before if name not in now)
    changed = changes(known, now, before)
    summary = f"New keys: {keys or 'none'}\nNo longer made: {gone or 'none'}\nChanged outputs: {changed or 'none'}"
    recording = os.environ.get("VQG_RECORD")
    if recording == "keys" and (changed or gone):
        pytest.fail(f"Nothing was recorded.\n{summary}")
    if recording:
        RECORD.write_text(json.dumps(now, indent=1) + "\n")
        with capsys.disabled():
            print(f"\n{summary}")
    elif keys:
        pytest.fail(f"Record the new keys, as this file's first lines say.\n{summary}")


def test_the_quantisation_recipe_is_in_the_features_key_and_id(tmp_path):
    calibration = next(step for step in plan(load_config("best"), Workspace(tmp_path)) if step.name == "calibration")
    assert calibration.settings.items() >= Quantisation().identity("quantisation").items()
    spec = EncoderSpec("clip", "pooled", 224, "0", precision="int8", method="dynamic", quantisation=Quantisation())
    assert spec.id != replace(spec, quantisation=Quantisation(kept_in_fp32="/fc2/")).id
