import csv
import json
import shutil

import numpy as np
import pytest
from driving import made, run_here
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps

from vqg.storage.parquet import read_rows
from vqg.storage.workspace import Workspace
from vqg.tasks.fetch.scenes import Scene, write_release
from vqg.tasks.generate.written import read_written
from vqg.tasks.merge.overlap import Copies, look_alike
from vqg.tasks.merge.records import Record
from vqg.tasks.merge.sources import DataSettings, open_source
from vqg.tasks.merge.step import merge
from vqg_models.errors import VqgError
from vqg_models.question import Question
from vqg_models.vision.perceptual import near_batches, phash


def merged(root, tmp_path, **settings):
    settings, workspace = DataSettings(path=root, **settings), Workspace(tmp_path / "workspace")
    return merge(open_source(settings, workspace, None), settings.library(workspace))


def write_vqa(root, ids, name="OpenEnded_mscoco_train2014_questions.json", texts=("Why?", "Who?", "How?"), **more):
    (root / "vqa").mkdir(parents=True, exist_ok=True)
    questions = [{"image_id": image_id, "question": text} for image_id in ids for text in texts]
    (root / "vqa" / name).write_text(json.dumps({"questions": questions, **more}))


def test_the_papers_training_set_is_reproduced(corpus, tmp_path):
    root = tmp_path / "data"
    shutil.copytree(corpus / "vqg", root / "vqg", copy_function=shutil.copyfile)
    listed = [
        int(row["image_id"])
        for path in (root / "vqg").glob("coco_*")
        for row in csv.DictReader(path.open(encoding="utf-8"))
    ]
    write_vqa(root, [*listed, *range(10**6, 10**6 + 82_783 - len(listed))])
    write_vqa(root, range(2 * 10**6, 2 * 10**6 + 40_504), "OpenEnded_mscoco_val2014_questions.json")
    result = merged(root, tmp_path, vqa_val_share=0, vqa_test_share=0)
    totals = {total["check"]: total for total in result.totals}
    assert (totals["id"]["train_images"], totals["id"]["train_questions"]) == (125_697, 399_418)
    by_url = [row for row in result.audit if row["check"] == "url" and row["split"] == "train"]
    assert [row["dataset"] for row in by_url] == ["vqg-bing"] * 7
    assert totals["url"]["train_images"] == 125_690


def test_the_corpus_leak_is_removed(corpus, tmp_path):
    leaks = [row for row in merged(corpus, tmp_path, max_images=50).audit if row["check"] == "id"]
    assert len(leaks) == 128
    assert {(row["dataset"], row["split"], row["kept_dataset"]) for row in leaks} == {("vqa", "train", "vqg-coco")}


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [(92107, 484069, True), (8548, 137950, True), (199122, 416311, False), (555932, 208901, False)],
)
def test_real_duplicates_are_caught_across_splits(corpus, tmp_path, one, other, same):
    root = tmp_path / "data"
    for folder in ("coco", "vqg"):
        (root / folder).mkdir(parents=True)
    for number in (one, other):
        shutil.copy(next(corpus.glob(f"coco/*/*_{number:012d}.jpg")), root / "coco")
    write_vqa(root, [one])
    (root / "vqg/coco_test_all.csv").write_text(f"image_id,image_url,questions\n{other},,Why?\n")
    result = merged(root, tmp_path, vqa_val_share=0, vqa_test_share=0)
    assert [(row["check"], row["image_id"]) for row in result.audit] == [("phash", f"coco/{one}")] * same


def test_each_planted_overlap_is_found_and_audited(small, scenes):
    artifact = made(run_here(small, scenes), "merge")
    found = {(row["check"], row["split"], row["kept_split"]) for row in read_rows(artifact / "audit.parquet")}
    assert {(check, "train", "val") for check in ("id", "url", "bytes", "phash")} <= found
    assert {("missing", "train", None), ("unreadable", "train", None)} <= found
    images = read_rows(artifact / "images.parquet")
    for key in ("image_id", "sha256"):
        assert len({(row[key], row["split"]) for row in images}) == len({row[key] for row in images})


def test_the_vocabulary_comes_from_training_questions_alone(data, tmp_path):
    for split in ("train", "val", "test"):
        path = data / f"vqg/coco_{split}_all.csv"
        path.write_text(path.read_text().replace("How ", f"{split}word "))
    run_here(Workspace(tmp_path / "w"), data, until="merge")
    vocab = made(run_here(Workspace(tmp_path / "w"), data, only="vocab"), "vocab")
    assert {row["word"] for row in read_rows(vocab / "words.parquet") if row["word"].endswith("word")} == {"trainword"}


def test_the_hold_out_is_stable_and_spares_what_vqg_lists(tmp_path):
    def held(count):
        write_vqa(tmp_path / "data", range(count))
        return {
            record.image_id: record.split
            for record in merged(tmp_path / "data", tmp_path).listed
            if record.dataset == "vqa"
        }

    (tmp_path / "data/vqg").mkdir(parents=True)
    (tmp_path / "data/vqg/coco_train_all.csv").write_text(
        "image_id,questions\n" + "".join(f"{n},Why?\n" for n in range(200))
    )
    fewer, more = held(1000), held(5200)
    assert fewer.items() <= more.items()
    assert {more[f"coco/{number}"] for number in range(200)} == {"train"}
    assert [list(more.values()).count(split) for split in ("val", "test")] == pytest.approx([300, 300], abs=50)


def test_vqa_v2_adds_only_its_new_questions(tmp_path):
    write_vqa(tmp_path / "data", [1], texts=("Why?", "Why?"))
    write_vqa(tmp_path / "data", [1], "v2_OpenEnded_mscoco_train2014_questions.json", ("Why?", "When?"))
    questions = merged(tmp_path / "data", tmp_path).listed[0].questions
    assert questions == [Question(text, "literal") for text in ("Why?", "Why?", "When?")]


def test_ok_vqa_is_not_taken_for_vqa(tmp_path):
    write_vqa(tmp_path / "data", [1], info={"description": "This is v1.0 of the OK-VQA dataset."})
    with pytest.raises(VqgError, match="OK-VQA"):
        merged(tmp_path / "data", tmp_path)


def test_max_images_bounds_a_run_and_grows_stably(scenes, tmp_path):
    fewer, more = ({record.image_id for record in merged(scenes, tmp_path, max_images=cap).records} for cap in (40, 80))
    assert 35 <= len(fewer) <= 40
    assert len(fewer - more) <= 2  # Only a newly seen duplicate can push one out.


def test_a_cap_bounds_borrowing_and_does_not_end_it(data, tmp_path):
    for path in data.glob("flickr/*"):
        path.unlink()
    lost = {record.image_id for record in merged(data, tmp_path).unpictured}
    assert len(lost) > 3
    assert {record.image_id for record in merged(data, tmp_path, max_images=1000).unpictured} == lost
    capped = merged(data, tmp_path, max_images=15)
    assert len(capped.unpictured) == 15
    assert {(record.split, record.dataset[:4]) for record in capped.unpictured} == {("train", "vqg-")}
    assert not {record.image_id for record in capped.unpictured} & {record.image_id for record in capped.records}


def test_the_demo_loses_only_its_planted_copy(tmp_path):
    write_release(tmp_path / "data", 700)
    result = merged(tmp_path / "data", tmp_path, vqa_val_share=0.1, vqa_test_share=0.1)
    assert [row["image_id"] for row in result.audit if row["check"] == "phash"] == ["flickr/703__1"]


def shirt(colour, print_number=None):
    image = Image.new("RGB", (256, 256), "white")
    ImageDraw.Draw(image).polygon([(40, 60), (216, 50), (180, 110), (175, 220), (85, 215), (70, 120)], colour)
    if print_number:
        image.paste(Scene.numbered(print_number).draw().resize((50, 50)), (103, 100))
    return image


def own_table(folder, pictures, splits=None):
    rows = ["image,question,split"]
    for name, picture in pictures.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        picture.save(folder / name)
        rows.append(f"{name},Why?,{(splits or {}).get(name, '')}")
    (folder / "t.csv").write_text("\n".join(rows))
    return folder / "t.csv"


def test_products_on_white_stay_and_their_copies_go(tmp_path):
    original = shirt("#203080", 1)
    others = {f"{number}.png": shirt("#203080", number) for number in range(2, 12)} | {"red.png": shirt("#802020", 1)}
    copies = {"small.jpg": original.resize((120, 120)), "grey.jpg": original.convert("L")}
    copies["sepia.jpg"] = ImageOps.colorize(original.convert("L"), "#210", "#fed")
    assert all((phash(original) ^ phash(picture)).bit_count() <= 8 for picture in others.values())
    splits = dict.fromkeys([*others, *copies], "train") | {"original.png": "val"}
    result = merged(own_table(tmp_path, others | copies | {"original.png": original}, splits), tmp_path)
    assert {row["image_id"] for row in result.audit} == set(copies)


FLIPS = st.lists(st.sets(st.integers(0, 63), max_size=7), min_size=1, max_size=12)


@given(FLIPS, st.integers(0, 11))
def test_the_index_finds_every_near_pair(flips, distance):
    hashes = [0x9E3779B97F4A7C15 ^ sum(1 << bit for bit in bits) for bits in flips]
    apart = ((i, j, (a ^ b).bit_count()) for i, a in enumerate(hashes) for j, b in enumerate(hashes) if i < j)
    found = [tuple(pair) for batch in near_batches(np.array(hashes, np.uint64), distance) for pair in batch.T.tolist()]
    assert sorted(found) == [pair for pair in apart if pair[2] <= distance]


def test_test_keeps_a_photograph_before_val_and_val_before_train():
    splits = {"a": "train", "b": "val", "c": "test", "d": "train", "e": "val"}
    records = [Record("d", split, name, sha256=name) for name, split in splits.items()]
    copies = [Copies(*pair, 2) for pair in ("ab", "ac", "bc", "de")]
    assert {one.record.image_id + one.kept.image_id for one in look_alike(records, copies)} == {"ac", "bc", "de"}


def test_a_photograph_keeps_its_split_when_renamed_and_when_the_table_grows(tmp_path):
    def splits(pictures):
        return [record.split for record in merged(own_table(tmp_path, pictures), tmp_path).listed]

    drawn = [Scene.numbered(number).draw() for number in range(120)]
    before = splits({f"old/{number}.png": picture for number, picture in enumerate(drawn[:80])})
    renamed = {f"new/x{999 - number}.png": picture for number, picture in enumerate(drawn)}
    copies = {f"copy/{number}.jpg": picture.resize((150, 150)) for number, picture in enumerate(drawn[:40])}
    after = splits(renamed | copies)
    assert after[:80] == before
    assert after[120:] == before[:40]
    assert {"val", "test"} < set(before)
    assert 0.65 < before.count("train") / 80 < 0.95


def numbered(numbers):
    return {f"{place}.png": Scene.numbered(number).draw() for place, number in enumerate(numbers)}


def splits_by_content(paths, tmp_path):
    return {record.sha256: record.split for record in merged(paths, tmp_path).records}


def test_several_tables_are_used_together_and_move_no_split(tmp_path):
    first = own_table(tmp_path / "b", numbered(range(20)), {f"{place}.png": "train" for place in range(20)})
    second = own_table(tmp_path / "a/deep", numbered(range(20, 50)))
    alone = splits_by_content(first, tmp_path) | splits_by_content(second, tmp_path)
    assert len(alone) == 50
    assert splits_by_content([first, second], tmp_path) == splits_by_content([second, first], tmp_path) == alone

    with second.open("a") as file:
        file.write("\n../../b/0.png,Who?,")
    records = {record.image_id: record for record in merged([first, second, first], tmp_path).records}
    assert len(records) == 50
    assert records["b/0.png"].questions == [Question("Who?"), Question("Why?")]
    saved = DataSettings(path=[first, second]).model_dump(mode="json")
    library = DataSettings(**saved).library(Workspace(tmp_path / "workspace"))
    assert library.read(records["a/deep/0.png"].location) == (second.parent / "0.png").read_bytes()
    assert DataSettings(path=[first]).model_dump(mode="json")["path"] == str(first)


def test_a_picture_that_one_table_tests_on_is_not_trained_on_from_another(tmp_path):
    first = own_table(tmp_path / "a", numbered(range(3)), {"0.png": "train", "1.png": "train", "2.png": "val"})
    second = own_table(tmp_path / "b", numbered([0, 1]), {"0.png": "test"})
    splits = {record.image_id: record.split for record in merged([first, second], tmp_path).records}
    assert splits == {"a/1.png": "train", "a/2.png": "val", "b/0.png": "test", "b/1.png": "train"}


def test_the_public_datasets_are_not_mixed_with_a_table(tmp_path):
    write_vqa(tmp_path / "data", [1])
    with pytest.raises(VqgError, match="must be the only --data"):
        merged([tmp_path / "data", own_table(tmp_path, numbered([1]))], tmp_path)


def test_each_style_is_stored_and_scored_as_its_own_dataset(tmp_path):
    table = own_table(tmp_path, numbered(range(14)))
    rows = [f"{place}.png,Why?,natural,A cat\n{place}.png,Is it red?,literal,\n" for place in range(14)]
    table.write_text("image,question,style,caption\n" + "".join(rows))
    execution = run_here(Workspace(tmp_path / "w"), table, "models=[]", f"systems.same={table}", until="generate")
    expected = {"own": Question("Why?"), "own-literal": Question("Is it red?", "literal")}
    stored = read_rows(made(execution, "merge") / "questions.parquet")
    assert {(row["dataset"], row["question_id"], row["question"], row["style"], row["answer"]) for row in stored} == {
        (dataset, question.id, question.text, question.style, None) for dataset, question in expected.items()
    }
    assert len({(row["image_id"], row["split"]) for row in stored}) == 14
    assert len(read_rows(made(execution, "merge") / "captions.parquet")) == 14
    written = read_written(made(execution, "generate same file"))
    assert {(one.dataset, *one.questions) for one in written} == set(expected.items())
