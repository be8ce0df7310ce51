import base64
import csv
import json
import re
import shutil
import sys

import httpx
import pytest
from driving import EVERY_KIND, cli, made, run_here, started, texts_in, wait_until
from PIL import Image

import vqg
from vqg.flows.servers import answers, free_port
from vqg.storage.ledger import tracking_uri
from vqg.storage.workspace import Workspace
from vqg.tasks.champions.choosing import find_model
from vqg.tasks.fetch.scenes import COLOURS, Scene
from vqg_models.errors import VqgError


@pytest.fixture(scope="module")
def best(trained):
    return vqg.load(trained.root, "best")


@pytest.fixture
def picture(scenes):
    return scenes / "coco/train2014/COCO_train2014_000000000003.jpg"


@pytest.mark.parametrize(
    ("model", "sampler", "n"), [("best", "consensus", 1), ("best", "diverse-3", 3), ("retrieval", "consensus", 1)]
)
@pytest.mark.parametrize(("dataset", "style"), [("vqg-coco", None), ("vqa", "literal")])
def test_ask_gives_the_questions_that_the_pipeline_scored(trained, scenes, model, sampler, n, dataset, style):
    execution = run_here(trained, scenes, *EVERY_KIND, until="generate")
    scored = texts_in(made(execution, f"generate {model} {sampler}"), dataset=dataset, split="test")
    paths = [scenes / f"coco/train2014/COCO_train2014_{int(image_id[5:]):012d}.jpg" for image_id in reversed(scored)]
    answers = vqg.load(trained.root, model).ask(paths, n, style=style)
    assert [one["questions"] for one in reversed(answers)] == list(scored.values())


def test_the_same_pixels_give_the_same_questions(best, picture, tmp_path):
    image = Image.open(picture)
    image.save(tmp_path / "really a png é.JPG", "PNG")
    image.save(tmp_path / "b.tiff")
    (tmp_path / "notes.txt").touch()
    results = [one["questions"] for one in best.ask([picture, Image.open(picture), picture.read_bytes(), tmp_path])]
    assert results == [results[0]] * 5
    assert len(set(results[0])) == 5
    assert all(text[0].isupper() and text.endswith("?") and " '" not in text and "<" not in text for text in results[0])


def test_it_reads_only_a_little_ahead(best, picture):
    taken = []
    next(best.stream((taken.append(0) or picture for _ in range(10**6)), best.request(1)))
    assert len(taken) < 300


def test_options(best, trained, picture):
    assert all(text.startswith("How ") for text in best.ask(picture, 3, starts_with="how")[0]["questions"])
    about = best.ask(picture, 3, about="the colour", style="literal")[0]["questions"]
    assert all(re.search("|".join(["color", *COLOURS]), text) for text in about)
    assert "about zebras" in best.ask(picture, about="zebras")[0]["error"]
    assert best.ask(picture, premise_check=False)[0]["confidence"] == [None] * 5
    assert best.ask(picture, style="literal") != best.ask(picture, style="natural")
    mdn = vqg.load(trained.root, "mdn-joint")
    assert (
        len(
            {str(mdn.ask(picture, caption=f"A red {thing} stands in the field.")) for thing in ("car", "house", "flag")}
        )
        > 1
    )
    for options, cause in [
        ({"caption": "x"}, "reads no captions"),
        ({"starts_with": "zebra"}, "does not know"),
        ({"n": 0}, "from 1"),
        ({"style": "odd"}, "Unknown style"),
    ]:
        with pytest.raises(VqgError, match=cause):
            best.ask(picture, **options)


def test_one_bad_file_gets_its_line_and_the_rest_go_on(trained, picture, tmp_path):
    shutil.copy(picture, tmp_path / "=sum.jpg")
    (tmp_path / "bad.jpg").write_text("no")
    result = cli(
        "ask",
        "bad.jpg",
        "gone.png",
        "=sum.jpg",
        "-n",
        2,
        "--model",
        "best",
        "--json",
        "--out",
        "q.csv",
        "-w",
        trained.root,
        code=1,
        cwd=tmp_path,
    )
    lines = list(map(json.loads, result.stdout.splitlines()))
    assert [
        (line["image"], *line.keys() - {"image", "model", "confidence", "question_ids", "style"}) for line in lines
    ] == [
        ("bad.jpg", "error"),
        ("gone.png", "error"),
        ("=sum.jpg", "questions"),
    ]
    rows = list(csv.DictReader((tmp_path / "q.csv").open()))
    assert [(row["image"], row["question"]) for row in rows[2:]] == [
        ("'=sum.jpg", text) for text in lines[2]["questions"]
    ]


def test_a_model_of_drawings_is_never_the_default(trained, tmp_path):
    assert find_model(trained, None) == find_model(Workspace(tmp_path), None) == find_model(trained, "starter")
    assert json.loads((find_model(trained, None) / "model.json").read_text())["name"] == "starter"


def test_a_copied_folder_works_and_a_later_format_is_refused(best, trained, picture, tmp_path):
    cli("export", tmp_path / "mine", "--model", "best", "-w", trained.root)
    assert {path.suffix for path in (tmp_path / "mine").iterdir()} == {".json", ".safetensors"}
    assert vqg.load(tmp_path / "mine").ask(picture) == best.ask(picture)
    (tmp_path / "mine/model.json").write_text('{"format": 99}')
    with pytest.raises(VqgError, match="Upgrade vqg"):
        vqg.load(tmp_path / "mine")


def test_a_served_model_answers_a_posted_photograph(best, trained, picture, tmp_path):
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "models",
        "serve",
        "-m",
        "models:/vqg-demo-best@champion",
        "--env-manager",
        "local",
        "-p",
        port,
    ]
    path = f"{sys.prefix}/bin:/usr/bin:/bin"
    with started(command, tmp_path / "log", MLFLOW_TRACKING_URI=tracking_uri(trained), PATH=path) as server:
        wait_until(lambda: answers(f"http://127.0.0.1:{port}/ping") or server.poll() is not None, every=0.5)
        images = [base64.b64encode(picture.read_bytes()).decode(), str(picture)]
        body = {"dataframe_records": [{"image": image} for image in images], "params": {"n": 2}}
        good, bad = httpx.post(f"http://127.0.0.1:{port}/invocations", json=body, timeout=120).json()["predictions"]
    assert good["questions"] == best.ask(picture, 2)[0]["questions"]
    assert (bad["questions"], "not a picture" in bad["error"]) == ([], True)


def own_table(folder, count):
    (folder / "my pictures").mkdir()
    with (folder / "questions.csv").open("w", newline="") as file:
        csv.writer(file).writerow(["Image", "Question"])
        for scene in map(Scene.numbered, range(2000, 2000 + count)):
            scene.draw().save(folder / f"my pictures/{scene.number}.png")
            csv.writer(file).writerows(
                [f"my pictures/{scene.number}.png", f"{start} the {scene.thing}?"]
                for start in ("Who insured", "Who polishes")
            )
    return folder / "questions.csv"


def test_fine_tuning_on_own_data_learns_new_words_and_then_stays_fresh(trained, tmp_path):
    workspace, table = Workspace(tmp_path / "workspace"), own_table(tmp_path, 60)
    parent = find_model(trained, "best")
    settings = [
        "models=best",
        f"train.init_from={parent}",
        "generate.samplers=greedy",
        "train.epochs=15",
        "train.halve_every=15",
        "train.learning_rate=0.01",
        "score.min_images=2",
    ]
    run_here(workspace, table, *settings)
    tuned, before = vqg.load(workspace.root), vqg.load(parent).model.proposer.weights.vocabulary.words
    assert tuned.model.proposer.weights.vocabulary.words[: len(before)] == before
    assert "insured" not in before
    assert tuned.ask(Scene.numbered(1).draw(), sampler="greedy")[0]["questions"][0].split()[1] in (
        "insured",
        "polishes",
    )
    assert run_here(workspace, table, *settings).built == []


def test_own_data_is_refused_early_and_clearly(tmp_path):
    table = own_table(tmp_path, 3)
    with pytest.raises(VqgError, match="Too few photographs"):
        run_here(Workspace(tmp_path / "w"), table)
    (tmp_path / "my pictures/2000.png").write_text("no")
    (tmp_path / "my pictures/2002.png").unlink()
    with pytest.raises(VqgError, match=r"(?s)row 2: .*not a picture.*row 6: there is no file"):
        run_here(Workspace(tmp_path / "w"), table)
