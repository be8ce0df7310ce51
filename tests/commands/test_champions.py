"""One answer to "which model?", whatever has happened in the workspace."""

import csv
import json
import shutil
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from driving import cli_here, made, run_here
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from PIL import Image
from pupil import WRONG, Answers, Pupil, by_number, moved, teach, write_table

import vqg
from vqg.storage.ledger import tracking_uri
from vqg.storage.parquet import read_rows
from vqg.storage.workspace import Workspace
from vqg.tasks.champions import challenge
from vqg.tasks.champions.choosing import find_model
from vqg.tasks.champions.record import short_id
from vqg.tasks.mlflow.tracking import track
from vqg.tasks.tables.catalogue import all_results
from vqg_models.errors import VqgError
from vqg_models.generators.training import Fitted

pytestmark = pytest.mark.usefixtures("pupils")


@pytest.fixture
def pets(tmp_path):
    return write_table(tmp_path / "a/pets.csv", range(80))


@pytest.fixture
def boats(tmp_path):
    return write_table(tmp_path / "b/boats.csv", range(1000, 1080))


def listed(what, workspace, *more):
    return json.loads(cli_here(what, "--json", *more, "-w", workspace.root))


def told(workspace, trained):
    return next(one["challenge"] for one in listed("models", workspace) if one["id"] == short_id(trained.address))


def aliased(workspace, name, alias="champion"):
    """The id in the files that MLflow would serve."""
    client = MlflowClient(tracking_uri(workspace), tracking_uri(workspace))
    version = client.get_model_version_by_alias(name, alias)
    with tempfile.TemporaryDirectory() as scratch:
        path = f"{version.tags['vqg.path']}/artifacts/model/provenance.json"
        return json.loads(Path(client.download_artifacts(version.run_id, path, scratch)).read_text())["id"]


def agreed(workspace, name=None):
    """The one model that ask, export and the registry give."""
    with tempfile.TemporaryDirectory() as scratch:
        cli_here("export", f"{scratch}/model", *(["--model", name] if name else []), "-w", workspace.root)
        exported = json.loads(Path(scratch, "model/provenance.json").read_text())["id"]
    asked = vqg.load(workspace.root, name).folder.parent.name
    assert short_id(asked) == exported == aliased(workspace, f"vqg-{name}" if name else "vqg")
    return f"train/{asked}"


def test_table_a_then_b_then_a_again(tracked, pets, boats):
    of_pets = teach(tracked, pets, 3, until=None)
    of_boats = teach(tracked, boats, 9, until=None)
    assert track(tracked)
    assert agreed(tracked) == of_boats.address
    teach(tracked, pets, 3, until=None)
    assert track(tracked)
    assert agreed(tracked) == agreed(tracked, "pupil") == of_pets.address
    assert aliased(tracked, "vqg-pupil", "champion-boats") == short_id(of_boats.address)
    tables = cli_here("compare", "--split", "test", "-w", tracked.root)
    assert [line for line in tables.splitlines() if line.startswith("#")] == [
        "### own test: 20 of 20 photographs in boats",
        "### own test: 20 of 20 photographs in pets",
    ]
    assert {row["data"] for row in listed("compare", tracked, "--data", "boats")} == {"boats"}
    assert cli_here("gc", "--yes", "-w", tracked.root) == "Freed 0.0 MB.\n"


def test_gc_changes_no_answer_and_loses_no_score(fresh, pets, tmp_path, monkeypatch):
    monkeypatch.setattr("vqg.storage.garbage.Ledger.everywhere", lambda workspace: _AllLogged())
    better = teach(fresh, pets, 9, until=None)
    teach(fresh, write_table(pets, range(100)), 2, until=None)
    before = listed("compare", fresh), listed("models", fresh)
    assert "report demo" in cli_here("gc", "--yes", "-w", fresh.root)
    assert (listed("compare", fresh), listed("models", fresh)) == before
    assert find_model(fresh, None) == better / "model"
    cli_here("export-questions", tmp_path / "q.csv", "--model", short_id(better.address), "-w", fresh.root)
    assert f",pets,{short_id(better.address)}," in (tmp_path / "q.csv").read_text()


class _AllLogged(dict):
    def __contains__(self, key):
        return True


def test_the_best_of_all_names_is_the_default_and_each_name_keeps_its_own(tracked, pets):
    first = teach(tracked, pets, 5)
    other = teach(tracked, pets, 9, model="other")
    teach(tracked, pets, 2)
    assert track(tracked)
    assert (agreed(tracked), agreed(tracked, "pupil")) == (other.address, first.address)


def test_a_table_that_grows_and_moves_is_the_same_data_and_keeps_its_splits(fresh, tmp_path):
    first = teach(fresh, write_table(tmp_path / "a/pets.csv", range(150), split=None), 3)
    shutil.rmtree(tmp_path / "a")
    again = write_table(tmp_path / "elsewhere/new.csv", range(200), split=None, pictures="renamed")
    worse = teach(fresh, again, 1)
    assert find_model(fresh, None) == first / "model"
    assert "that neither trained on" in told(fresh, worse)
    better = teach(fresh, again, 10)
    assert find_model(fresh, None) == better / "model"
    assert {one["data"] for one in listed("models", fresh)} == {"pets"}


def test_other_photographs_under_the_same_path_are_other_data(fresh, pets):
    teach(fresh, pets, 9)
    worse = teach(fresh, write_table(pets, range(500, 580)), 1)
    assert find_model(fresh, None) == worse / "model"
    assert [one["data"] for one in listed("models", fresh)] == ["a-pets", "pets"]


def test_a_champion_is_not_judged_on_what_it_trained_on(fresh, pets):
    teach(fresh, pets, 2)
    half_moved = write_table(pets, range(80), lambda number: "val" if number % 2 == 0 else by_number(number))
    better = teach(fresh, half_moved, 6)
    assert "on 20 photographs that neither trained on" in told(fresh, better)
    assert find_model(fresh, None) == better / "model"


def test_when_the_splits_have_moved_too_far_to_judge_the_newer_data_wins(fresh, pets):
    teach(fresh, pets, 5)
    newer = teach(fresh, write_table(pets, range(80), moved), 1)
    assert find_model(fresh, None) == newer / "model"
    assert "nothing was scored" in told(fresh, newer)


def test_a_table_too_small_to_judge_follows_its_growth_and_claims_no_validation(fresh, tmp_path):
    small = write_table(tmp_path / "small.csv", range(28))
    teach(fresh, small, 5)
    assert "it was the first model" in (said := cli_here("status", "-w", fresh.root))
    assert "validation" not in said
    grown = teach(fresh, write_table(small, range(36)), 1)
    assert find_model(fresh, None) == grown / "model"
    assert "newer data than pupil" in (said := cli_here("status", "-w", fresh.root))
    assert "nothing was scored" in said
    teach(fresh, small, 10, "data.max_images=30")
    assert find_model(fresh, None) == grown / "model"


PRIVATE = 2  # A training row.


def edit(table, change):
    """`change` alters the list of rows in place."""
    with table.open(newline="") as file:
        rows = list(csv.DictReader(file))
    change(rows)
    with table.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["image", "question", "split", "caption"])
        writer.writeheader()
        writer.writerows(rows)


def add_private_rows(rows):
    rows[PRIVATE]["caption"] = "Ann at home"
    rows.append(rows[PRIVATE] | {"question": "Is Ann ill?"})


def delete_picture(rows):
    del rows[-1], rows[PRIVATE]


CORRECTIONS = {
    "a deleted question": list.pop,
    "a corrected question": lambda rows: rows[-1].update(question="Is ann ill?"),
    "a question moved to another picture": lambda rows: rows[-1].update(rows[PRIVATE + 1], question="Is Ann ill?"),
    "a deleted picture": delete_picture,
    "a deleted caption": lambda rows: [row.update(caption="") for row in rows],
}


@pytest.fixture
def private(pets):
    edit(pets, add_private_rows)
    return pets


@pytest.mark.parametrize("correction", CORRECTIONS)
def test_a_champion_gives_way_once_a_row_that_it_learned_is_gone(fresh, private, correction):
    old = teach(fresh, private, 9)
    edit(private, CORRECTIONS[correction])
    worse = teach(fresh, private, 1)
    assert find_model(fresh, None) == find_model(fresh, "pupil") == worse / "model"
    assert f"from {short_id(old.address)}, which learned from rows since" in cli_here("status", "-w", fresh.root)


def test_a_picture_that_was_painted_over_is_a_correction(fresh, pets):
    teach(fresh, pets, 9)
    Image.new("L", (32, 32)).save(pets.parent / f"pictures/{PRIVATE}.png")
    worse = teach(fresh, pets, 1)
    assert find_model(fresh, None) == worse / "model"


def test_a_correction_counts_among_the_photographs_that_a_cap_leaves_out(fresh, pets):
    teach(fresh, pets, 9)
    merged = made(run_here(fresh, pets, "data.max_images=60", until="merge"), "merge")
    left_out = read_rows(merged / "audit.parquet", check="max_images", split="train")[0]["image_id"]
    edit(pets, lambda rows: next(row for row in rows if row["image"] == left_out).update(question="Who?"))
    worse = teach(fresh, pets, 1, "data.max_images=60")
    assert find_model(fresh, None) == worse / "model"


@pytest.mark.parametrize(
    ("table", "settings"),
    [
        ({"numbers": range(100)}, []),
        ({}, ["data.max_images=60"]),
        ({"split": lambda number: "test" if number == PRIVATE else by_number(number)}, []),
        ({"pictures": "renamed"}, []),
        ({"pictures": "renamed"}, ["data.max_images=60"]),
        ({"numbers": range(2, 80)}, []),
    ],
    ids=["growth", "a cap", "a moved split", "new names", "new names and a cap", "no training row deleted"],
)
def test_what_is_no_correction_keeps_the_champion(fresh, pets, table, settings):
    first = teach(fresh, pets, 9)
    teach(fresh, write_table(pets, **{"numbers": range(80)} | table), 1, *settings)
    assert find_model(fresh, None) == first / "model"
    assert not any(one["outdated"] for one in listed("models", fresh))


def test_a_download_that_fails_is_no_correction(fresh, pets):
    handler = partial(SimpleHTTPRequestHandler, directory=pets.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            host = f"http://127.0.0.1:{server.server_port}"
            edit(pets, lambda rows: [row.update(image=f"{host}/{row['image']}") for row in rows])
            first = teach(fresh, pets, 9, "fetch.private_addresses=true")
            (pets.parent / f"pictures/{PRIVATE}.png").unlink()
            shutil.rmtree(fresh.downloads)
            second = teach(fresh, pets, 1, "fetch.private_addresses=true")
        finally:
            server.shutdown()
    assert second.identity.inputs["merge"] != first.identity.inputs["merge"]
    assert find_model(fresh, None) == first / "model"


def test_a_name_that_the_run_does_not_train_has_no_champion_until_the_rows_return(tracked, private, tmp_path, caplog):
    other = teach(tracked, private, 9, model="other")
    assert track(tracked)
    whole = private.read_bytes()
    edit(private, list.pop)
    worse = teach(tracked, private, 1)
    assert track(tracked)
    assert agreed(tracked) == worse.address
    for name in ("other", "pets:other"):
        with pytest.raises(VqgError, match=f"since deleted or corrected.*vqg promote {short_id(other.address)}"):
            cli_here("export", tmp_path / "out", "--model", name, "-w", tracked.root)
    for alias in ("champion", "champion-pets"):
        with pytest.raises(MlflowException):
            aliased(tracked, "vqg-other", alias)
    assert find_model(tracked, short_id(other.address)) == other / "model"
    assert "may repeat them" in caplog.text
    private.write_bytes(whole)
    run_here(tracked, private, until="merge")
    assert track(tracked)
    assert agreed(tracked, "other") == other.address


def test_an_earlier_champion_that_never_saw_the_row_takes_over(fresh, pets):
    before = teach(fresh, pets, 5)
    edit(pets, add_private_rows)
    teach(fresh, pets, 10)
    teach(fresh, write_table(pets, range(80)), 1)
    assert find_model(fresh, None) == before / "model"


def test_fine_tuning_does_not_wash_a_deleted_row_out(fresh, private, boats):
    parent = short_id(teach(fresh, private, 5).address)
    afresh = teach(fresh, boats, 1)
    tuned = teach(fresh, boats, 9, f"train.init_from={parent}")
    assert find_model(fresh, "boats") == tuned / "model"
    edit(private, list.pop)
    clean = teach(fresh, private, 1)
    teach(fresh, private, 10, f"train.init_from={parent}")
    assert (find_model(fresh, "pets"), find_model(fresh, "boats")) == (clean / "model", afresh / "model")


def test_a_promotion_holds_until_it_is_lifted(tracked, pets, boats):
    weak, _ = teach(tracked, pets, 1), teach(tracked, pets, 5)
    teach(tracked, boats, 5)
    assert "is promoted until" in cli_here("promote", short_id(weak.address), "-w", tracked.root)
    assert agreed(tracked) == agreed(tracked, "pupil") == weak.address
    best = teach(tracked, write_table(pets, range(100)), 10)
    assert track(tracked)
    assert agreed(tracked) == weak.address
    assert "once the promotion is lifted" in told(tracked, best)
    assert "validation CIDEr 1000.0" in cli_here("promote", "--lift", "-w", tracked.root)
    assert agreed(tracked) == best.address


def test_a_promoted_model_that_learned_a_deleted_row_stays_and_says_so(tracked, private, caplog):
    old = teach(tracked, private, 1)
    cli_here("promote", "pupil", "-w", tracked.root)
    edit(private, list.pop)
    teach(tracked, private, 9)
    assert find_model(tracked, None) == old / "model"
    assert "learned from rows since deleted" in caplog.text
    assert "although it learned from rows since deleted" in cli_here("status", "-w", tracked.root)
    assert "promoted, outdated" in cli_here("models", "-w", tracked.root)


def test_promote_refuses_what_it_cannot_do_and_changes_nothing(fresh, pets, tmp_path):
    teach(fresh, pets, 1)
    exported, before = cli_here("export", tmp_path / "out", "-w", fresh.root).strip(), fresh.champions.read_bytes()
    for arguments, message in [
        ([], "Name a model"),
        (["--lift"], "no such promotion"),
        (["pupil", "--lift"], "no such promotion"),
        (["pupl"], "Did you mean"),
        ([exported], "is not a model in"),
    ]:
        with pytest.raises(VqgError, match=message):
            cli_here("promote", *arguments, "-w", fresh.root)
    assert fresh.champions.read_bytes() == before


def test_a_tie_keeps_the_incumbent(fresh, pets):
    first = teach(fresh, pets, 5)
    assert "does not become" in told(fresh, teach(fresh, pets, 5, "train.patience=7"))
    assert find_model(fresh, None) == first / "model"


def test_a_lead_within_chance_does_not_outweigh_a_poor_loss(fresh, pets, monkeypatch):
    fit = Pupil.fit
    monkeypatch.setattr(Pupil, "fit", lambda self, given: fit(self, given) or Fitted(facts={"val_loss": self.patience}))
    first = teach(fresh, pets, 5, "train.patience=2")
    assert "its validation loss is higher" in told(fresh, teach(fresh, pets, 6, "train.patience=4"))
    assert find_model(fresh, None) == first / "model"
    clearly = teach(fresh, pets, 10, "train.patience=4")
    assert find_model(fresh, None) == clearly / "model"


def test_photographs_too_few_to_score_promote_no_model(fresh, tmp_path):
    small = write_table(tmp_path / "small.csv", range(32))
    first, better = teach(fresh, small, 1), teach(fresh, small, 10)
    assert "too few validation photographs" in told(fresh, better)
    assert find_model(fresh, None) == first / "model"
    teach(fresh, small, 10, "score.min_images=8")
    assert find_model(fresh, None) == better / "model"


def test_a_challenge_uses_stored_questions_and_bounds_new_ones(fresh, pets, monkeypatch):
    teach(fresh, pets, 3)
    asked, propose = [], Answers.propose
    monkeypatch.setattr(
        Answers, "propose", lambda self, given, request: asked.extend(given) or propose(self, given, request)
    )
    teach(fresh, pets, 4)
    assert len(asked) == 40  # Its own validation and test photographs, for the generate stage.
    asked.clear()
    monkeypatch.setattr(challenge, "JUDGED", 12)
    teach(fresh, pets, 2, until="train")
    assert len(asked) == 12


def test_a_workspace_without_a_record_keeps_the_registrys_champion(tracked, pets):
    worse, better = teach(tracked, pets, 2), teach(tracked, pets, 9)
    assert track(tracked)
    tracked.champions.unlink()
    assert find_model(tracked, None) == better / "model"
    MlflowClient(tracking_uri(tracked), tracking_uri(tracked)).set_registered_model_alias("vqg-pupil", "champion", 1)
    MlflowClient(tracking_uri(tracked), tracking_uri(tracked)).delete_registered_model("vqg")
    teach(tracked, pets, 1)
    assert find_model(tracked, None) == worse / "model"


def test_a_champion_whose_merge_an_earlier_gc_deleted_answers_until_it_is_challenged(fresh, pets):
    first = teach(fresh, pets, 5)
    teach(fresh, write_table(pets, range(100)), 1)
    shutil.rmtree(fresh.store.with_digest("merge", first.identity.inputs["merge"]).path)
    (first / "model/learned.json").unlink()
    assert find_model(fresh, None) == first / "model"
    assert "cannot be checked" in told(fresh, newer := teach(fresh, pets, 2))
    assert find_model(fresh, None) == newer / "model"
    fresh.champions.unlink()
    assert {one["data"] for one in listed("models", fresh)} == {"pets"}


def test_a_damaged_champion_is_refused_and_then_replaced(fresh, pets):
    (teach(fresh, pets, 9) / "model/known.json").write_text("[")
    with pytest.raises(VqgError, match=r"known\.json is damaged"):
        find_model(fresh, None)
    worse = teach(fresh, pets, 1)
    assert find_model(fresh, None) == worse / "model"


@pytest.mark.parametrize("is_exported", [False, True])
def test_a_fine_tuned_model_is_not_scored_on_what_its_parent_trained_on(fresh, pets, tmp_path, is_exported):
    teach(fresh, pets, 1)
    parent = "pupil"
    if is_exported:
        parent = cli_here("export", tmp_path / "parent", "-w", fresh.root).strip()
        fresh = Workspace(tmp_path / "second")
    write_table(pets, range(160), moved)  # Half of its new validation and test photographs were trained on.
    tuned = teach(fresh, pets, 1, f"train.init_from={parent}")
    rows = [row for row in all_results(fresh) if row.n_listed == 40]
    assert {(row.model, row.n_images) for row in rows} == {("pupil", 20), ("constant", 20), ("random", 20)}
    assert max(row.cider for row in rows if row.model == "pupil") < 300
    assert teach(fresh, pets, 1, f"train.init_from={parent}") == tuned


def test_a_parents_questions_are_not_unseen(fresh, pets, boats):
    write_table(pets, range(80), question=lambda picture: WRONG)
    teach(fresh, pets, 1)
    unseen = []
    for more in ([], ["train.init_from=pupil"])[::-1]:
        trained = teach(fresh, boats, 1, "generate.samplers=diverse-2", *more)
        row = next(one for one in all_results(fresh) if one.scored.facts.get("train") == trained.address)
        unseen.append(row.scores["inventiveness"])
    assert unseen[0] == 0 < unseen[1]


def test_rows_that_differ_only_by_their_parent_both_show(fresh, pets):
    parents = [short_id(teach(fresh, pets, skill).address) for skill in (1, 2)]
    for parent in parents:
        teach(fresh, pets, 5, f"train.init_from={parent}")
    for shape in ("markdown", "csv"):
        text = cli_here("compare", "--split", "test", "--format", shape, "-w", fresh.root)
        assert [text.count(f"init_from={parent}") for parent in parents] == [2, 2]  # With the wrong-image control.


def test_rows_that_differ_only_by_their_backbones_weights_both_show(fresh, pets, tmp_path):
    import timm
    from safetensors.torch import save_file

    for name in ("one", "two"):
        save_file(timm.create_model("test_resnet").state_dict(), tmp_path / f"{name}.safetensors")
    backbone = ["features.backbone=test_resnet", "features.precision=fp32"]
    sweep = [f"features.weights={tmp_path}/one.safetensors,{tmp_path}/two.safetensors"]
    run_here(fresh, pets, "models=retrieval", "generate.samplers=null", *backbone, sweep=sweep, until="score")
    text = cli_here("compare", "--split", "test", "-w", fresh.root)
    assert [text.count(f"features.weights={name}.safetensors") for name in ("one", "two")] == [2, 2]


def test_model_takes_what_the_lists_show(tracked, pets, boats):
    weak, strong, latest = teach(tracked, pets, 2), teach(tracked, pets, 8), teach(tracked, boats, 5)
    assert track(tracked)
    models, runs = listed("models", tracked), listed("runs", tracked)
    standing = [(one["data"], one["champion"], one["default"], one["settings"]["train.epochs"]) for one in models]
    assert standing == [("boats", True, True, 5), ("pets", True, False, 8), ("pets", False, False, 2)]
    for trained, model, run in zip((latest, strong, weak), models, runs, strict=True):
        assert (run["data"], run["status"], run["id"]) == (model["data"], "finished", model["run"])
        for name in (model["id"], model["registered"], model["folder"], run["id"]):
            assert find_model(tracked, name) == trained / "model"
        assert model["id"] in cli_here("models", "-w", tracked.root)
        assert run["id"] in cli_here("runs", "-w", tracked.root)
    for name in ("pets", "pets:pupil", "models:/vqg@champion-pets"):
        assert find_model(tracked, name) == strong / "model"
    for name, message in [
        ("models:/vqg-pupil/9", "Unknown registry"),
        ("models:/vqg", "Write models"),
        ("pest", "pets"),
    ]:
        with pytest.raises(VqgError, match=message):
            find_model(tracked, name)


def test_a_model_folder_records_its_run_its_data_and_its_scores(fresh, pets):
    execution = run_here(fresh, pets, "models=pupil", "generate.samplers=null", until="score")
    record = json.loads((made(execution, "train pupil") / "model/provenance.json").read_text())
    assert (record["run"], record["data_digest"]) == (execution.run.id, made(execution, "merge").digest)
    scored = next(one for one in all_results(fresh) if one.split == "val" and not one.control)
    assert [one["cider"] for one in record["validation"]] == [scored.scores["cider"]]


def test_status_alone_describes_the_latest_run(fresh, pets):
    with pytest.raises(VqgError, match="no run"):
        cli_here("status", "-w", fresh.root)
    teach(fresh, pets, 5, until=None)
    status = listed("status", fresh)
    assert (status["data"], {row["state"] for row in status["stages"]}) == ("pets", {"fresh"})
    write_table(pets, range(90))
    assert "input pets.csv changed" in cli_here("status", "-w", fresh.root)
    pets.unlink()
    assert "does not exist" in cli_here("status", "-w", fresh.root)


def test_against_refuses_to_choose_among_several(fresh, pets):
    ids = [short_id(teach(fresh, pets, skill).address) for skill in (2, 8)]
    with pytest.raises(VqgError, match=rf"(?s)several results.*{ids[1]}  epochs=8.*{ids[0]}  epochs=2"):
        cli_here("compare", "--against", "pupil", "-w", fresh.root)
    rows = listed("compare", fresh, "--against", ids[0], "--model", ids[1])
    assert all(row["differences"]["cider"][1] > 0 for row in rows if not row["control"])
    assert f"difference from {ids[0]}:consensus" in cli_here("compare", "--against", ids[0], "-w", fresh.root)


RUN = st.tuples(
    st.just("run"), st.sampled_from([0, 1]), st.sampled_from(["pupil", "other"]), st.sampled_from([1, 5, 10])
)
EVENT = RUN | st.tuples(st.sampled_from(["rename", "grow", "gc"]), st.sampled_from([0, 1]))


@settings(max_examples=4, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(EVENT, min_size=5, max_size=7))
@example(
    [
        *(("run", 0, "pupil", 5), ("run", 1, "pupil", 10), ("rename", 0), ("run", 0, "pupil", 1), ("gc", 0)),
        *(("grow", 0), ("run", 0, "other", 10), ("run", 1, "pupil", 10)),
    ]
)
def test_ask_export_and_the_registry_always_agree(empty_mlflow, tmp_path_factory, events):
    folder = tmp_path_factory.mktemp("events")
    workspace = Workspace(shutil.copytree(empty_mlflow, folder / "w"))
    sizes, names, best, latest = [60, 60], [0, 0], {}, None
    for kind, data, *model in events:
        if kind == "run":
            numbers = range(1000 * data, 1000 * data + sizes[data])
            table = write_table(folder / f"{data}-{names[data]}/table.csv", numbers, pictures=f"p{names[data]}")
            name, skill = model
            trained, latest = teach(workspace, table, skill, model=name), data
            for title in (name, None):  # The first to reach the highest skill should hold it.
                if skill > best.get((data, title), (0,))[0]:
                    best[data, title] = skill, trained.address
            assert track(workspace)
        elif kind == "gc":
            scores = listed("compare", workspace)
            cli_here("gc", "--yes", "-w", workspace.root)
            assert listed("compare", workspace) == scores
        elif kind == "rename":
            names[data] += 1
        else:
            sizes[data] += 20
        for (owner, title), (_, address) in best.items():
            if owner == latest:
                assert agreed(workspace, title) == address
