"""Models under a user's own names, their judges and pools, and settings that none of them reads."""

import csv
import json
from dataclasses import dataclass

import pytest
import yaml
from driving import cli_here, made, run_here
from pupil import WRONG, Pupil, write_table

import vqg
from vqg.flows.config import load_config
from vqg.flows.plan import plan
from vqg.flows.sweep import load_sweep
from vqg.plugins import Candidates, Generator, Judge, Proposer, Question, setting
from vqg.storage.parquet import read_rows
from vqg.storage.workspace import Workspace
from vqg_models.errors import VqgError
from vqg_models.generators.named import all_generators
from vqg_models.judges.named import all_judges


@dataclass(frozen=True)
class Parrot(Generator, Proposer):
    """It needs no training."""

    says: str = setting("Who painted the fence?", "Its one question.")

    def load(self, folder, runtime):
        return self

    def propose(self, photographs, request):
        return [Candidates.of({Question(self.says, answer="Tom"): 1}) for _ in photographs]


@dataclass(frozen=True)
class Doubter(Judge):
    belief: float = setting(0.5, "In every question.", ge=0, le=1)

    def load(self, folder, runtime):
        return lambda photographs, proposed, request: [own.judged([self.belief] * len(own)) for own in proposed]


@pytest.fixture(autouse=True)
def plug_ins(pupils, monkeypatch):
    monkeypatch.setitem(all_generators(), "parrot", Parrot())
    monkeypatch.setitem(all_judges(), "doubter", Doubter())


@pytest.fixture
def run(tmp_path):
    table = write_table(tmp_path / "table.csv", range(44))

    def run(models, *definitions, until="score"):
        settings = [f"models={models}", "generate.samplers=diverse-2", *(f"define.{one}" for one in definitions)]
        return run_here(Workspace(tmp_path / "workspace"), table, *settings, until=until)

    return run


def asked(tmp_path, model):
    return vqg.load(tmp_path / "workspace", model).ask(tmp_path / "pictures/0.png")[0]


def test_two_of_one_kind_share_a_run_each_with_its_own_settings(run, tmp_path):
    run("keen,dull", "keen.kind=pupil", "keen.epochs=10", "dull.kind=pupil", "dull.epochs=1")
    rows = json.loads(cli_here("compare", "--split", "test", "--json", "-w", tmp_path / "workspace"))
    cider = {row["model"]: row["cider"] for row in rows if not row["control"]}
    assert cider["keen"] > 2 * cider["dull"]
    assert asked(tmp_path, None)["model"] == "keen"
    assert asked(tmp_path, "dull")["model"] == "dull"


def test_a_judge_goes_with_the_folder_and_changing_it_trains_nothing(run, tmp_path, monkeypatch):
    run("pupil")
    assert asked(tmp_path, "pupil")["confidence"] == [None]
    monkeypatch.setattr(Pupil, "fit", lambda *_: pytest.fail("it trained again"))
    execution = run("wary", "wary.kind=pupil", "wary.judge=doubter", "wary.judge.belief=0.25")
    assert {
        row["confidence"] for row in read_rows(made(execution, "generate wary diverse-2") / "questions.parquet")
    } == {0.25}
    cli_here("export", tmp_path / "exported", "--model", "wary", "-w", tmp_path / "workspace")
    assert vqg.load(tmp_path / "exported").ask(tmp_path / "pictures/0.png")[0]["confidence"] == [0.25]


@pytest.mark.parametrize(("share", "first"), [(0.9, "Who painted the fence?"), (0.1, WRONG)])
def test_a_pool_takes_any_members_and_weighs_them_by_their_shares(run, tmp_path, share, first):
    other = ["echo.kind=parrot", f"echo.says={WRONG}"]
    run("both", "both.kind=pool", f"both.members.parrot={share}", f"both.members.echo={1 - share}", *other)
    questions = asked(tmp_path, "both")["questions"]
    assert (questions[0], len(questions)) == (first, 2)


def test_each_member_of_the_ensemble_has_its_own_rate(tmp_path):
    config = load_config("ensemble", ["define.vlm.learning_rate=0.0001", "train.epochs=3"])
    trainings = {step.name: step.settings for step in plan(config, Workspace(tmp_path)) if step.stage == "train"}
    rates = {
        name: (trainings[name]["train.learning_rate"], trainings[name]["train.epochs"]) for name in ("vlm", "best")
    }
    assert rates == {"vlm": (0.0001, 3), "best": (all_generators()["best"].learning_rate, 3)}


def test_two_models_of_other_sizes_get_a_captioner_each(tmp_path):
    config = load_config("mdn", ["models=mdn-joint,mdn-addition,wee", "define.wee={kind: mdn-joint, hidden: 8}"])
    captioners = [step for step in plan(config, Workspace(tmp_path)) if step.name == "captioner"]
    assert sorted(step.generator.hidden for step in captioners) == [8, 256]
    assert len(set(map(str, captioners))) == 2


def test_a_generator_that_needs_no_training_is_asked_without_a_run(tmp_path):
    write_table(tmp_path / "table.csv", [0])
    (answer,) = vqg.load(tmp_path, "parrot").ask(tmp_path / "pictures")
    assert (answer["questions"], answer["answers"]) == (["Who painted the fence?"], ["Tom"])
    assert not Workspace(tmp_path).marker.exists()


def test_a_record_is_the_same_in_the_store_in_ask_and_in_both_exports(run, tmp_path):
    generated, here = (
        made(run("parrot", "parrot.judge=doubter"), "generate parrot diverse-2"),
        ("-w", tmp_path / "workspace"),
    )
    cli_here("ask", tmp_path / "pictures/1.png", "--out", tmp_path / "asked.csv", *here)
    cli_here("export-questions", tmp_path / "exported.csv", *here)
    rows = read_rows(generated / "questions.parquet")
    for name in ("asked.csv", "exported.csv"):
        rows += csv.DictReader((tmp_path / name).read_text().splitlines())
    records = {tuple(str(row[name]) for name in ("question_id", "style", "answer", "confidence")) for row in rows}
    assert records == {(asked(tmp_path, "parrot")["question_ids"][0], "natural", "Tom", "0.5")}


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("models=mine define.mine.hidden=8", "needs a kind"),
        ("models=mine define.mine.kind=bets", "Did you mean 'best'"),
        ("define.best.kind=vae", "another kind of model"),
        ("models=human define.human.kind=vae", "choose a name"),
        ("define.best.latent=3", "Unknown setting 'define.best.latent'"),
        ("define.best.hidden=1", "define.best.hidden=1: .* greater than"),
        ("define.best.judge=premiss", "Did you mean 'premise'"),
        ("define.best.judge.strength=-1", "define.best.judge.strength=-1"),
        ("models=vae define.vae.judge.strength=2", "vae has no judge"),
        ("models=pool", "has no members"),
        ("models=pool define.pool.members=best", "a share for each member"),
        ("models=pool define.pool.members.best=0", "greater than 0"),
        ("models=pool define.pool.members.pool=1", "among its own members"),
    ],
)
def test_a_wrong_definition_is_refused_with_its_cause(settings, cause):
    with pytest.raises(VqgError, match=cause):
        load_config("best", settings.split())


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("best", "train.max_photographs=50"),
        ("best", "exemplars.pairs=2"),
        ("best", "place.backbone=clip"),
        ("best", "captions=human"),
        ("best", "define.other.epochs=2"),
        ("best", "train.epochs=2 define.best.epochs=3"),
        ("vlm", "features.backbone=clip"),
        ("vlm", "vocab.min_count=3"),
        ("creativity", "generate.premise_check=false"),
    ],
)
def test_a_setting_that_no_model_reads_is_refused(preset, settings):
    with pytest.raises(VqgError, match=f"No model of this run .* reads {settings.partition('=')[0]}"):
        load_config(preset, settings.split())


def test_a_setting_is_read_if_a_member_or_one_value_of_a_sweep_reads_it():
    assert load_config("ensemble", ["models=ensemble", "train.rank=4", "train.hidden=8"]).train.rank == 4
    assert len(load_sweep("best", ["train.latent=4"], None, ["models=best,vae"])) == 2


def test_a_presets_settings_are_not_held_against_other_models_and_a_saved_run_loads(tmp_path):
    file = tmp_path / "mine.yaml"
    file.write_text(yaml.safe_dump(load_config("demo", ["models=best", "define.best.judge.strength=2"]).saved()))
    assert load_config(str(file)).definitions.recipe("best").judge.strength == 2
    file.write_text("preset: best\ntrain: {latent: 4}")
    with pytest.raises(VqgError, match=r"reads train\.latent"):
        load_config(str(file))
    file.write_text("preset: creativity\ntrain: {latent: 4}")
    assert load_config(str(file), ["models=best"]).models == ["best"]
