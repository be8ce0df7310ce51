"""Workspaces and models in awkward places: read-only, under odd names, and where vqg is not installed."""

import ast
import base64
import ctypes
import json
import os
import re
import subprocess
import sys
import time
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from driving import TINY, VQG, cli, run_here

import vqg
import vqg_models
from vqg.storage.digests import SETTLE_NS
from vqg.storage.mlflow_database import registered_versions
from vqg.storage.workspace import Workspace
from vqg.tasks.champions.choosing import find_model
from vqg.tasks.mlflow.packaging import LIBRARIES, package

PR_CAPBSET_DROP, CAP_DAC_OVERRIDE = 24, 1
SERVE = """
import importlib.util, json, sys
sys.path += json.loads(sys.argv[1])
assert not importlib.util.find_spec("vqg") and not importlib.util.find_spec("vqg_models")
import mlflow, pandas
model = mlflow.pyfunc.load_model(sys.argv[2])
options = {"n": 2, "premise_check": False, "about": sys.argv[4]}
print(json.dumps(model.predict(pandas.DataFrame({"image": [sys.argv[3]]}), options)))
"""


def heed_permissions():
    """Root ignores them, unless it gives that right up."""
    if os.geteuid() == 0:
        ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, CAP_DAC_OVERRIDE, 0, 0, 0)


def test_a_read_only_workspace_answers(workspace, scenes, tmp_path):
    run_here(workspace, scenes)
    paths = [workspace.root, *workspace.root.rglob("*")]
    for path in paths:
        path.chmod(path.stat().st_mode & ~0o222)
    time.sleep(SETTLE_NS / 1e9)  # Only then is a file's digest worth remembering.
    try:
        if not subprocess.run(["touch", workspace.root / "x"], preexec_fn=heed_permissions).returncode:
            pytest.skip("this user can write anywhere")
        for command in (
            ["ask", next(scenes.glob("bing/*")), "--model", "vae"],
            ["export", tmp_path / "exported", "--model", "vae"],
            ["report", "--out", tmp_path / "report.html"],
            ["status", "demo", *TINY, "--data", scenes],
            *(["status"], ["runs"], ["compare"]),
        ):
            arguments = [*VQG, *map(str, command), "-w", str(workspace.root)]
            result = subprocess.run(arguments, capture_output=True, text=True, preexec_fn=heed_permissions)
            assert result.returncode == 0, result.stderr
    finally:
        for path in paths:
            path.chmod(path.stat().st_mode | 0o200)
    assert all(path.stat().st_mode & 0o200 for path in (tmp_path / "exported").iterdir())


def test_a_path_with_escapes_keeps_both_databases_inside_it(workspace, scenes, tmp_path):
    odd = Workspace(workspace.root.rename(tmp_path / "a%20b?c"))
    assert "warning" not in cli("run", "demo", *TINY, "train.epochs=1", "--data", scenes, "-w", odd.root).stderr
    assert list(tmp_path.iterdir()) == [odd.root]
    assert (odd.prefect / "prefect.db").exists()
    assert all((version.folder(odd) / "MLmodel").exists() for version in registered_versions(odd))
    assert find_model(odd, "models:/vqg-demo-vae@champion") == find_model(odd, "vae")


def test_a_packaged_model_answers_where_vqg_is_not_installed(small, scenes, tmp_path):
    picture, model = next(scenes.glob("bing/*")), vqg.load(small.root, "vae")
    package(model.folder, tmp_path / "packaged")
    # Without `site`, no .pth file is read, and so an editable vqg is not found.
    libraries = [path for path in sys.path if path.endswith("site-packages")]
    topic = model.ask(picture, 1)[0]["questions"][0].rstrip("?").split()[-1]
    arguments = [json.dumps(libraries), tmp_path / "packaged", base64.b64encode(picture.read_bytes()), topic]
    result = subprocess.run([sys.executable, "-S", "-P", "-c", SERVE, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    (expected,) = model.ask(picture, 2, about=topic, premise_check=False)
    same = {name: expected[name] for name in ("questions", "question_ids", "confidence", "style")}
    assert json.loads(result.stdout) == [same | {"answers": [], "error": ""}]
    lines = (tmp_path / "packaged/requirements.txt").read_text().split()
    assert all(re.fullmatch(r"[\w-]+==[\w.]+", line) for line in lines)
    assert {line.partition("==")[0] for line in lines} == set(LIBRARIES)


def test_the_packaged_requirements_cover_every_import():
    imported = set()
    for path in Path(vqg_models.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                imported.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    providers = packages_distributions()
    for module in imported - sys.stdlib_module_names - {"vqg_models"}:
        assert {name.lower().replace("_", "-") for name in providers[module]} & set(LIBRARIES), module
    assert not [name for name in LIBRARIES if name.startswith("vqg")]
