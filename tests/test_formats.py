"""What a release stored opens, whole, in every later one."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest
from driving import TINY, cli_here, cli_json, contents
from make_format_archive import SETTINGS

import vqg
from vqg.flows.config import load_config
from vqg.flows.plan import plan
from vqg.storage.feature_files import FeatureFile
from vqg.storage.parquet import read_rows
from vqg.storage.workspace import FORMAT, Workspace
from vqg.tasks.champions.choosing import find_model
from vqg.tasks.champions.updating import note_data
from vqg.tasks.merge.sources import DataSettings
from vqg_models import model_card

ARCHIVES = sorted((Path(__file__).parent / "formats").glob("*.tar.xz"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def stored(request, tmp_path):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    return Workspace(tmp_path / "workspace").require()


def test_the_current_format_has_a_small_archive():
    assert model_card.FORMAT == FORMAT
    assert f"{FORMAT}.tar.xz" in [path.name for path in ARCHIVES if path.stat().st_size < 1_000_000]


def test_every_artifact_is_whole_and_readable(stored):
    assert set(contents(stored)) == {
        path.parent.relative_to(stored.root / "store").as_posix() for path in stored.root.rglob("manifest.json")
    }
    (merged,) = stored.store.all("merge")
    (features,) = stored.root.rglob("features.h5")
    ids = [row["sha256"] for row in read_rows(merged / "images.parquet")]
    assert FeatureFile(features).read("vector", ids).any(1).all()
    rows = cli_json("compare", "--dataset", "vqa", "--against", "vae:greedy", "-w", stored.root)
    assert {row["model"] for row in rows if not row["control"]} == {"vae", "best", "mdn-joint"}


def test_each_model_still_asks_what_it_did(stored, tmp_path):
    for model, questions in json.loads((tmp_path / "answers.json").read_text()).items():
        folder = shutil.copytree(find_model(stored, model), tmp_path / model)
        assert vqg.load(folder).ask(tmp_path / "picture.jpg", sampler="greedy")[0]["questions"] == questions
        assert len(vqg.load(folder).ask(tmp_path / "picture.jpg", n=2)[0]["questions"]) == 2


@pytest.mark.parametrize("stored", ARCHIVES[:1], indirect=True)
def test_status_says_why_a_step_of_the_first_release_is_stale(stored):
    (merged,) = stored.store.all("merge")
    config = load_config("demo", [*TINY, *SETTINGS])
    step = next(step for step in plan(config, stored) if str(step) == "train vae")
    found = {"merge": merged, "features": stored.store.all("features")[0], "vocab": stored.store.all("vocab")[0]}
    verdict = step.check(stored, found)
    assert verdict.state == "stale"
    assert "it now depends on judge, kind, train.version; it no longer depends on cues" in verdict.reason


def test_every_release_keeps_its_champions_and_scores(stored, tmp_path):
    def listed(what):
        return json.loads(cli_here(what, "--json", "-w", stored.root))

    scores, models = listed("compare"), listed("models")
    assert [one["champion_of_its_name"] for one in models] == [True] * 3
    assert [one["model"] for one in models if one["champion"]] == ["best"]
    cli_here("gc", "--yes", "-w", stored.root)
    note_data(stored.create(), stored.store.all("merge")[0], DataSettings(), None)  # As the first new run does.
    assert len(json.loads(stored.champions.read_text())[0]["ranking"]) == 3
    assert (listed("compare"), listed("models")) == (scores, models)
    cli_here("export", tmp_path / "exported", "--model", "vae", "-w", stored.root)
    assert json.loads((tmp_path / "exported/provenance.json").read_text())["validation"]
    assert json.loads((tmp_path / "exported/learned.json").read_text())["photographs"]
