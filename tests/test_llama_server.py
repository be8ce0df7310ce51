"""The generator, the judge and the metric on a real llama-server with SmolVLM-500M, made as docs/servers.md says.

So small a model labels badly, and seldom more than one question at once. These tests show that the parts fit a real
server, and nothing about quality.
"""

import json
import os
import shutil
import socket
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from driving import cli, cli_json, started, wait_until

from vqg.flows.config import load_config
from vqg.flows.execution import Execution
from vqg.flows.survey import Selection
from vqg.storage.parquet import read_rows
from vqg.storage.workspace import Workspace
from vqg_models.candidates import Candidates
from vqg_models.judges.chat import ChatJudge
from vqg_models.photograph import Photograph
from vqg_models.request import Request
from vqg_models.runtime import Runtime
from vqg_models.samplers import parse_sampler
from vqg_models.vision.pictures import decode

GGUF = Path(os.environ.get("VQG_GGUF", "")).absolute()
ROCKET = Path(__file__).parents[1] / "docs/rocket.jpg"
NAME, KEY = "smolvlm", "a-key-for-these-tests"

pytestmark = [
    pytest.mark.slow,
    pytest.mark.xdist_group("llama"),
    pytest.mark.skipif(
        not (shutil.which("llama-server") and (GGUF / "smolvlm.gguf").exists()),
        reason="needs llama-server on the PATH, and VQG_GGUF: see docs/servers.md",
    ),
]


@contextmanager
def llama_server(log, *options):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["llama-server", "-m", GGUF / "smolvlm.gguf", "--alias", NAME, "--api-key", KEY, *options]
    url = f"http://127.0.0.1:{port}"
    with started([*command, "--port", port, "--threads", 1, "--parallel", 1, "--ctx-size", 4096], log) as process:

        def is_ready():
            assert process.poll() is None, log.read_text()
            with suppress(httpx.TransportError):
                return httpx.get(f"{url}/health", trust_env=False).is_success

        wait_until(is_ready)
        yield url


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with llama_server(tmp_path_factory.mktemp("llama") / "log", "--mmproj", GGUF / "mmproj-smolvlm.gguf") as url:
        yield url


@pytest.fixture(autouse=True)
def own_settings(monkeypatch, tmp_path):
    monkeypatch.setenv("VQG_API_KEY", KEY)
    monkeypatch.setenv("VQG_REPLY_CACHE", str(tmp_path / "replies"))
    monkeypatch.chdir(tmp_path)


def test_the_generator_asks_and_then_needs_no_server(url):
    command = ("ask", ROCKET, "-n", 2, "--base", NAME, "--server", url)
    answer = cli_json(*command)
    assert 1 <= len(set(answer["questions"])) == len(answer["questions"]) <= 2
    assert all(question.endswith("?") for question in answer["questions"])
    assert cli_json(*command, VQG_API_KEY="one-that-it-would-refuse") == answer


def test_the_judge_gives_a_verdict_or_names_its_failure(url, tmp_path):
    runtime, photograph = Runtime(servers={NAME: url}), Photograph("rocket", "", lambda: decode(ROCKET), None)
    judge = ChatJudge(base=NAME, served=True)
    texts = ("Where is the rocket going?", "What breed is the dog?", "Is it night?", "Who built the towers?")
    proposed = [Candidates.of({text: 1}) for text in texts]
    judged = judge.load(tmp_path, runtime)([photograph] * len(texts), proposed, Request(parse_sampler("first-1")))
    failures = [one.failure for one in judged if one.failure]
    assert len(failures) < len(texts)
    assert all(failure.startswith(f"the judge {NAME} failed: the ") for failure in failures)
    assert judge.open(runtime).used["prompt_tokens"] > judge.open(runtime).used["reply_tokens"] > 0


def test_the_metric_labels_a_system_and_its_controls(url, corpus, tmp_path):
    pictures = sorted(corpus.glob("coco/val2014/*.jpg"))[:13]
    for name, questions in {"data": ("Who took this?", "Is it day?"), "system": ("Where is this?",)}.items():
        splits = zip(pictures, ["test", "test", "val"] + ["train"] * 10, strict=True)
        rows = [{"image": str(path), "question": text, "split": split} for path, split in splits for text in questions]
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    settings = (
        "models=[]",
        "generate.splits=test",
        "score.meteor=false",
        "score.grounding=false",
        f"systems.mine={tmp_path}/system.jsonl",
    )
    judging = (f"score.judge={NAME}", f"servers.{NAME}={url}", "score.min_images=2", "score.judged_questions=1")
    config = load_config("demo", [*settings, *judging, "score.judged_singly=true"], tmp_path / "data.jsonl")
    execution = Execution(config, Workspace(tmp_path / "w").create(), Selection("score"))
    assert execution.is_needed()
    with execution.recording():
        for step in execution.steps:
            execution.perform(step, map)

    scored = [artifact for step, artifact in execution.done.items() if step.stage == "score"]
    results = [result for artifact in scored for result in artifact.facts["results"]]
    labels = [row for artifact in scored for row in read_rows(artifact / "labels.parquet")]
    assert all(one["judge"] == NAME and one["n_labelled"] + len(one["unlabelled"]) == 2 for one in results)
    assert 0 < len(labels) == sum(one["n_labelled"] for one in results)
    assert all(0 <= one["good"] + one["false"] <= 100 for one in results if one["n_labelled"])
    assert sum(artifact.facts["used"].get("reply_tokens", 0) for artifact in scored) > 0


def test_a_wrong_name_a_wrong_key_and_a_missing_projector_are_told_apart(tmp_path):
    with llama_server(tmp_path / "log") as url:
        ask = ("ask", ROCKET, "--server", url, "--base")
        assert f"Name one that it has: {NAME}" in cli(*ask, "other", code=1).stderr
        assert "refused the key" in cli(*ask, NAME, code=1, VQG_API_KEY="another-key").stderr
        assert "cannot see pictures" in cli(*ask, NAME, code=1).stderr
