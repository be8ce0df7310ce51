"""Scores as users meet them: from files, in tables and the verdict, and from the workspaces of earlier releases."""

import csv
import io
import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
from driving import cli_here, made, run_here
from pupil import teach, write_table

import vqg
from vqg.storage.parquet import read_rows
from vqg.storage.workspace import Workspace
from vqg.tasks.score.cards import flattened
from vqg.tasks.tables.catalogue import all_results
from vqg.tasks.tables.verdict import verdict
from vqg_models.metrics.grounding import Grounding
from vqg_models.metrics.java import has_java
from vqg_models.metrics.named import ACCURACY, all_metrics
from vqg_models.vision.siglip import Siglip

pytestmark = [pytest.mark.usefixtures("pupils"), pytest.mark.xdist_group("meteor")]

BUS, CAT = "Where is the red bus going?", "Whose cat is on the sofa?"
SKI, CAKE = "How steep is that ski slope?", "Who baked the lemon cake?"


def write_sets(path, sets):
    with path.open("w", newline="") as file:
        rows = ([image, text] for image, texts in enumerate(sets, 1) for text in texts)
        csv.writer(file).writerows([["image", "question"], *rows])
    return path


@pytest.fixture
def references(tmp_path):
    return write_sets(tmp_path / "references.csv", [[BUS], [CAT], [SKI], [CAKE]])


def scored(references, *sets):
    return vqg.score(write_sets(references.with_name("ours.csv"), sets), references, meteor=has_java())


def compared(workspace, *options):
    return json.loads(cli_here("compare", "--json", *options, "-w", workspace.root))


def test_giving_up_loses(references):
    quits = scored(references, [BUS] * 5, [CAT] * 5, [""], [""])
    tries = scored(references, [BUS] * 5, [CAT] * 5, ["How steep is it?"] * 5, ["Who baked this?"] * 5)
    assert (round(quits["cider"]), round(tries["cider"])) == (500, 637)
    for name in quits.keys() & {*ACCURACY, *(f"oracle_{name}" for name in ACCURACY), "distinct_meteor", "strength"}:
        assert quits[name] < tries[name], name


def test_a_repeated_row_changes_nothing(references):
    once, twice = (scored(references, ["Why so?"] * times, [CAT], [SKI], [CAKE]) for times in (1, 2))
    assert once["cider"] == pytest.approx(750)
    for name in once.keys() & ACCURACY:
        assert twice[name] == pytest.approx(once[name]), name


def test_score_says_that_images_are_left_out_and_that_few_give_no_interval(references):
    out = cli_here("score", write_sets(references.with_name("half.csv"), [[BUS], [CAT]]), references, "--no-meteor")
    assert "2 of 4 images" in out and "leave images out" in out
    assert "too few for intervals" in out and "[" not in out


@pytest.mark.parametrize(("photographs", "claims"), [(19, False), (20, True)])
def test_few_photographs_give_no_interval_and_no_claim(tmp_path, photographs, claims):
    workspace = Workspace(tmp_path / "w")
    teach(workspace, write_table(tmp_path / "pets.csv", range(4 * photographs)), 10, "generate.splits=test")
    sentences = " ".join(verdict(all_results(workspace)))
    assert ("clearly beats" in sentences, "no verdict" in sentences) == (claims, not claims)
    options = ["--against", "constant", "--model", "pupil"]
    (row,) = (row for row in compared(workspace, *options) if not row["control"])
    gap, low, high = row["differences"]["cider"]
    assert gap > 0 and [bool(one) for one in (low, high, row["intervals"]["cider"])] == [claims] * 3
    assert ("cider_low" in flattened(row)) == claims  # MLflow takes only numbers.
    assert ("[" in cli_here("compare", *options, "-w", workspace.root)) == claims
    table = csv.DictReader(io.StringIO(cli_here("compare", *options, "--format", "csv", "-w", workspace.root)))
    (line,) = (line for line in table if not line["control"])
    assert [bool(line[name]) for name in ("cider_low", "cider_difference_low")] == [claims] * 2


def test_grounding_is_null_for_the_photographs_that_it_did_not_read(tmp_path, monkeypatch):
    monkeypatch.setitem(all_metrics(), "grounding", Grounding(photographs=5))
    monkeypatch.setattr(Siglip, "pictures", lambda _, photographs: np.arange(len(photographs), dtype=float)[:, None])
    monkeypatch.setattr(Siglip, "nouns", lambda _, names: np.ones((len(names), 1)))
    settings = ["models=pupil", "generate.samplers=null", "generate.splits=test", "score.grounding=true"]
    table = write_table(tmp_path / "pets.csv", range(80))
    scores = made(run_here(Workspace(tmp_path / "w"), table, *settings, until="score"), "score pupil consensus")
    rows = read_rows(scores / "images.parquet", ["grounding", "grounding_statistics"], control="")
    read = [row["grounding"] for row in rows if row["grounding_statistics"]]
    assert len(read) == 5 and [row["grounding"] for row in rows].count(None) == 15
    result = scores.facts["results"][0]
    assert result["grounding"] == pytest.approx(np.mean(read))
    assert result["intervals"]["grounding"] is None and result["intervals"]["cider"]


@pytest.mark.parametrize(("grounding", "rescored"), [("true", True), ("false", False)])
def test_a_new_way_of_reading_pictures_makes_stale_only_scores_that_look(tmp_path, monkeypatch, grounding, rescored):
    from vqg.flows.config import load_config
    from vqg.flows.plan import plan
    from vqg.tasks.score.step import INPUT_VERSIONS

    def keys():
        steps = plan(load_config("demo", [f"score.grounding={grounding}"]), Workspace(tmp_path))
        return [step.settings for step in steps if step.stage == "score"]

    before = keys()
    monkeypatch.setitem(INPUT_VERSIONS, "pictures", 99)
    assert (keys() != before) == rescored


@pytest.fixture
def uneven(tmp_path):
    """What release 0.2.0 stored for three outside systems, with METEOR, on 24 test photographs.

    `quits` asks five right questions of half of them, and none of the rest. `tries` asks five of each, and is right
    about three photographs in four. `uneven` asks from one to four, some of them malformed.
    """
    with tarfile.open(Path(__file__).with_name("uneven-sets.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return Workspace(tmp_path / "workspace").require()


def test_a_wrong_stored_score_is_mended_or_left_out(uneven):
    stored = {one.identity.name: one.facts["results"][0] for one in uneven.store.all("score")}
    assert stored["quits file"]["cider"] > stored["tries file"]["cider"]
    rows = {row["model"]: row for row in compared(uneven, "--against", "tries") if not row["control"]}
    assert (rows["quits"]["cider"], rows["quits"]["strength"]) == pytest.approx((500, 0.5))
    assert rows["quits"]["differences"]["cider"][0] == pytest.approx(500 - rows["tries"]["cider"])
    assert not {"bleu1", "meteor", "oracle_bleu4"} & rows["quits"].keys()
    assert all(rows["tries"][name] == stored["tries file"][name] for name in stored["tries file"]["intervals"])
    assert rows["tries"]["intervals"] == stored["tries file"]["intervals"]
    assert "the best system is tries" in verdict(all_results(uneven))[0]
    assert "quits file has no BLEU or METEOR until" in cli_here("compare", "-w", uneven.root)


@pytest.mark.skipif(not has_java(), reason="METEOR needs Java")
def test_mended_scores_equal_new_ones_which_take_their_place(uneven, tmp_path):
    def rows():
        return sorted(compared(uneven), key=lambda row: (row["model"], row["control"] or ""))

    mended = rows()
    systems = [f"systems.{name}={tmp_path / name}.csv" for name in ("quits", "tries", "uneven")]
    settings = ["models=[]", "generate.splits=test", "score.meteor=true", *systems]
    assert "score tries file" in run_here(uneven, tmp_path / "pets.csv", *settings, until="score").built
    for old, new in zip(mended, rows(), strict=True):
        assert "meteor" in new and "stale" not in new
        for name, interval in old["intervals"].items():
            assert old[name] == pytest.approx(new[name], abs=1e-5), name
            assert interval == pytest.approx(new["intervals"][name], abs=1e-5), name


def test_an_older_result_that_cannot_be_checked_is_left_out(uneven, caplog):
    (quits,) = (one for one in uneven.store.all("score") if one.identity.name == "quits file")
    (quits / "images.parquet").unlink()
    assert {result.model for result in all_results(uneven) if not result.control} == {"tries", "uneven"}
    assert "images.parquet is missing" in caplog.text
