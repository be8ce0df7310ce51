"""The generate stage on a machine with many cores."""

import os
import sys

import psutil
import pytest
from driving import contents, run_here

from vqg.tasks.generate import spreading, step
from vqg_models.generators.generator import Generator
from vqg_models.generators.named import BUILT_IN
from vqg_models.generators.recurrent.recipes import WordLevel


@pytest.fixture
def at_once(monkeypatch):
    monkeypatch.setattr(spreading, "WORTH_STARTING", 0)


def test_two_workers_write_the_same_questions(workspace, scenes, at_once, monkeypatch, caplog):
    monkeypatch.setattr(step, "SHARD_PHOTOGRAPHS", 8)
    monkeypatch.setattr(step, "affordable_workers", lambda _: 0)
    settings = ("models=best", "generate.samplers=diverse-3", "generate.splits=test", "generate.max_photographs=10")
    run_here(workspace, scenes, *settings, until="generate")
    alone, loads = contents(workspace), step._model.cache_info()
    monkeypatch.setattr(step, "affordable_workers", lambda _: 2)
    execution = run_here(workspace, scenes, *settings, until="generate", force=("generate",))
    assert execution.built == ["generate best diverse-3"]
    assert contents(workspace) == alone
    assert step._model.cache_info().hits - loads.hits == 2  # Only one photograph and one shard were written here.
    assert "worker processes failed" not in caplog.text
    assert not [child for child in psutil.Process().children() if "vqg_models.workers" in " ".join(child.cmdline())]


def test_quick_work_stays_here():
    assert set(spreading.over_cores(os.readlink, ["/proc/self"] * 9, 2)) == {str(os.getpid())}


def test_workers_that_fail_give_way_with_one_line(at_once, monkeypatch, caplog):
    monkeypatch.setattr(sys, "executable", "/no/such/python")
    assert list(spreading.over_cores(abs, range(-5, 0), 2)) == [5, 4, 3, 2, 1]
    (line,) = caplog.messages
    assert "could not start" in line


@pytest.mark.parametrize(("cores", "gigabytes", "workers"), [(4, 64, 0), (6, 64, 6), (64, 500, 16), (16, 7, 3)])
def test_workers_are_bounded_by_cores_and_memory(cores, gigabytes, workers, monkeypatch):
    memory = psutil.virtual_memory()._replace(available=gigabytes << 30)
    monkeypatch.setattr(spreading, "cores", lambda: cores)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: memory)
    assert spreading.affordable_workers("cpu") == workers


def test_only_word_level_models_are_copied_unless_a_plug_in_says_so():
    assert not Generator.runs_in_workers
    for generator in BUILT_IN.values():
        assert generator.runs_in_workers == isinstance(generator, WordLevel)
