"""The chat generator and judge in runs, against loopback servers."""

import logging
import os
import pickle
import re

import pytest
from chat_server import PICTURE_TOKENS, QUESTIONS, error, serving
from driving import cli, cli_here, made, run_here, texts_in
from test_chat import FIVE, judging, listed

from vqg.flows.config import load_config
from vqg.flows.plan import plan
from vqg.flows.sweep import load_sweep
from vqg.storage.workspace import Workspace
from vqg_models.errors import VqgError

FEW = ("generate.max_photographs=3", "generate.splits=val", "score.min_images=2", "generate.samplers=null")
KEY = "sk-never-to-be-seen-0123456789"


def chat(server):
    return ("models=chat", f"define.chat.base={server.model}", f"servers.{server.model}={server.url}", *FEW)


def stated(text):
    return int(re.search(r"This run will send (\d+) requests", text)[1])


def test_a_run_states_its_requests_names_its_gaps_and_asks_again_for_those_alone(workspace, scenes, caplog):
    caplog.set_level(logging.INFO, "vqg")
    told, is_mended = [], False

    def answer(asked):
        told.append(stated(caplog.text))
        return QUESTIONS if is_mended or asked.file != server.requests[0].file else "A drawing."

    with serving(answer) as server:
        first = run_here(workspace, scenes, *chat(server), until="score")
        generated = made(first, "generate chat first-5")
        texts, (gap,) = texts_in(generated), generated.facts["failed"]
        assert texts == {image_id: [] if image_id == gap else FIVE for image_id in texts}
        assert f"{gap}: the model's reply holds no question" in caplog.text and f"seer at {server.url}" in caplog.text
        written, challenged = generated.facts["used"]["requests"], first.challenges_used["requests"]
        assert told[0] == generated.facts["photographs"] == written - 2  # The gap was tried three times.
        assert written + challenged == len(server.requests)
        assert 0 < challenged <= int(re.search(r"about (\d+) more", caplog.text)[1])
        assert not run_here(workspace, scenes, *chat(server), only="score").built

        is_mended, before = True, len(server.requests)
        second = run_here(workspace, scenes, *chat(server), until="score")
        assert len(server.requests) == before + 1 and "score chat first-1" in second.built
        assert texts_in(made(second, "generate chat first-1"))[gap] == FIVE[:1]
    with serving() as moved:
        assert not run_here(workspace, scenes, *chat(moved), until="score").built and not moved.requests


def test_a_run_with_no_usable_reply_stops(workspace, scenes):
    with serving(lambda asked: "A drawing.") as server, pytest.raises(VqgError, match="no photograph got a usable"):
        run_here(workspace, scenes, *chat(server))


def test_sweeps_pools_and_judges_on_workers(workspace, scenes, caplog):
    def as_on_a_worker(function, items):
        return (pickle.loads(pickle.dumps(function))(pickle.loads(pickle.dumps(item))) for item in items)

    caplog.set_level(logging.INFO, "vqg")
    with serving(models=["a:7b", "b/v1.5"]) as writer, serving(judging(breed="false"), models=["c@1"]) as reader:
        settings = [f"servers.{name}={one.url}" for one in (writer, reader) for name in one.models]
        settings += ["models=both", "define.both.kind=pool", "define.both.members.chat=1", "define.both.members.b=1"]
        settings += ["define.b.kind=chat", "define.b.base=b/v1.5", "define.chat.base=a:7b"]
        settings += ["define.both.judge=chat", "define.both.judge.base=c@1", *FEW, "generate.samplers=first-4"]
        sweep = ["train.instruction=for cooks,for sailors"]
        execution = run_here(workspace, scenes, *settings, sweep=sweep, spread=as_on_a_worker, until="generate")
    generated = [one for step, one in execution.done.items() if step.stage == "generate"]
    assert len(generated) == 2 and all(texts == FIVE[1:] for one in generated for texts in texts_in(one).values())
    asked = {(one.body["model"], re.search(r"for (cooks|sailors)", one.text)[1]) for one in writer.requests}
    assert len(asked) == 4 and all(map(listed, reader.requests))
    used = [one.facts["used"] for one in generated]
    assert stated(caplog.text) == sum(one["requests"] + one.get("cached_replies", 0) for one in used)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["models=chat"], "train.base=NAME"),
        (["models=vae", "define.vae.judge=chat"], "define.vae.judge.base=NAME"),
        (["models=vae", "train.instruction=x"], "reads train.instruction"),
        (["server=x"], "servers.NAME=URL"),
        ([f"servers.a=http://me:{KEY}@localhost"], "no user name, password"),
    ],
)
def test_settings_that_make_no_sense_are_refused(overrides, message, tmp_path):
    with pytest.raises(VqgError, match=message) as refusal:
        plan(load_config("demo", overrides), Workspace(tmp_path))
    assert KEY not in str(refusal.value)


def test_a_server_cannot_be_swept():
    with pytest.raises(VqgError, match="cannot vary a server"):
        load_sweep("chat", ["train.base=a"], None, ["servers.a=x,y"])


def files_with(text, folder):
    return [path for path in folder.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


def in_this_process(workspace, scenes, settings, caplog):
    caplog.set_level(logging.DEBUG)
    run_here(workspace, scenes, *settings, preset="chat").track()
    return caplog.text


def with_prefect_and_dask(workspace, scenes, settings, caplog):
    result = cli("run", "chat", *settings, "--data", scenes, "-w", workspace.root, "--dask", "local", "-v")
    return result.stdout + result.stderr


@pytest.mark.parametrize("run", [in_this_process, pytest.param(with_prefect_and_dask, marks=pytest.mark.slow)])
def test_the_key_is_nowhere_although_the_server_repeats_it(run, tracked, scenes, tmp_path, monkeypatch, caplog):
    from vqg.storage.tracking import Tracker

    def answer(asked):
        heard = asked.headers["Authorization"]
        if list(dict.fromkeys(one.file for one in list(server.requests))).index(asked.file) == 1:
            return error(400, f"No picture like that for {heard}")
        return judging()(asked) if listed(asked) else f"Whose is {heard}?\n{QUESTIONS}"

    monkeypatch.setenv("VQG_API_KEY", KEY)
    with serving(answer, key=KEY, models=["seer@1"]) as server:
        del os.environ["VQG_REPLY_CACHE"]  # So that the replies are in the workspace, and are searched.
        settings = (*chat(server), "define.chat.judge=chat", "score.meteor=false", "score.grounding=false")
        output = run(tracked, scenes, settings, caplog)
    cli_here("export", tmp_path / "exported", "--model", "chat", "-w", tracked.root)
    which = ("--sampler", "first-5", "--split", "val", "--dataset", "vqa")
    cli_here("export-questions", tmp_path / "questions.csv", *which, "-w", tracked.root)
    assert "No picture like that" in output and files_with("Whose is Bearer", tracked.cache / "replies")
    assert KEY not in output and not files_with(KEY, tmp_path)
    (registered,) = tracked.mlflow.rglob("MLmodel")
    for folder in (tracked.root / "store/train", tmp_path / "exported", registered.parent):
        assert files_with("seer@1", folder) and not files_with(server.url, folder)
    tracker = Tracker(tracked)
    (parent,) = tracker.client.search_runs([tracker.experiment], "attributes.run_name = 'chat'")
    assert parent.data.metrics["used/generate/prompt_tokens"] > PICTURE_TOKENS * stated(output) / 2
