"""METEOR runs wherever vqg is installed, or the user hears why not at the start."""

import platform
import shutil

import pytest

from vqg.cli import main
from vqg_models.errors import VqgError
from vqg_models.metrics import java
from vqg_models.metrics.meteor import Aligner

PARAPHRASE_MATCHES = slice(16, 20)


@pytest.mark.skipif(not shutil.which("java"), reason="METEOR needs Java")
def test_meteor_runs_under_an_awkward_path_and_foreign_options(tmp_path, monkeypatch):
    monkeypatch.setattr(java, "FOLDER", shutil.copytree(java.FOLDER, tmp_path / "My Projects/josé/meteor"))
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:+UseG1GC -verbose:gc")
    monkeypatch.setenv("_JAVA_OPTIONS", "-Xmx64m")
    monkeypatch.setenv("LC_ALL", "C")
    assert java.has_java()
    aligner = Aligner()
    try:
        (statistics,) = aligner.align([("a number of dogs at the café", "several dogs at the café")])
    finally:
        aligner.close()
    assert statistics[PARAPHRASE_MATCHES].any()


@pytest.fixture
def stub(tmp_path, monkeypatch):
    (tmp_path / "java").write_text("#!/bin/sh\necho 'Unable to locate a Java Runtime.' >&2\nexit 1\n")
    (tmp_path / "java").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))


def test_a_stub_does_not_pass_for_java(stub):
    assert not java.has_java()
    assert "Unable to locate a Java Runtime" in java.why_no_meteor()


def test_a_failure_gives_javas_own_reason(stub):
    with pytest.raises(VqgError, match="Unable to locate a Java Runtime"):
        Aligner().align([("a dog", "a cat")])


def test_windows_is_pointed_to_wsl(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Windows")
    with pytest.raises(SystemExit, match="WSL"):
        main()
