"""Files as people save them give the clean file's result, or a message that names the cause."""

import csv
import json
import tracemalloc

import pytest
from driving import cli_here

import vqg
from vqg.flows.config import load_config
from vqg.storage.parquet import write_rows
from vqg.tasks.merge.sources import DataSettings
from vqg.tasks.readers.questions import read_questions
from vqg.tasks.tables.formats import as_text
from vqg_models.errors import VqgError
from vqg_models.vision.folders import pictures_in

CLEAN = 'image_id,question\n1,"Is the café open, or not?"\n2,What’s that?\n2,Why?\n'
EXPECTED = {"1": ["Is the café open, or not?"], "2": ["What’s that?", "Why?"]}
ROWS = [{"image_id": int(image), "question": text} for image, texts in EXPECTED.items() for text in texts]
SAVED = {
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "utf16.txt": CLEAN.replace("id,", "id\t").replace("1,", "1\t").replace("2,", "2\t").encode("utf-16"),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode(),
    "mac.csv": CLEAN.replace("\n", "\r").encode(),
    "semicolons.csv": (
        "sep=;\nImage ID;Question;\n1;Is the café open, or not?;\n;;\n2;What’s that?;\n2;Why?;\n"
    ).encode(),
    "title.CSV": ("My questions,\n\n" + CLEAN.replace("image_id,question", " IMAGE_ID , Question") + "\n,\n").encode(),
    "joined.csv": CLEAN.replace("2,Why", "image_id,question\n2,Why").encode(),
    "vqg.csv": 'image_id,image_url,questions\n1,u,"Is the café open, or not?"\n2,u,What’s that?---Why?\n'.encode(),
    "coco.json": json.dumps([{"image_id": row["image_id"], "caption": row["question"]} for row in ROWS]).encode(
        "utf-8-sig"
    ),
    "vqa.json": json.dumps({"info": {}, "questions": ROWS}, indent=1).encode(),
    "lines.jsonl": "\r\n\r\n".join(map(json.dumps, ROWS)).encode(),
}


def texts_in(path):
    return {image: [question.text for question in found] for image, found in read_questions(path).items()}


@pytest.mark.parametrize("name", SAVED)
def test_saved_forms(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name])
    assert texts_in(tmp_path / name) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "text"), [("cp1251", "Что это за собака?"), ("cp1252", "What’s in the café?"), ("gbk", "这是什么？")]
)
def test_another_encoding_is_refused_until_it_is_named(tmp_path, encoding, text):
    (tmp_path / "a.jpg").touch()
    path = tmp_path / "t.csv"
    path.write_bytes(f"image,question\na.jpg,{text}\n".encode(encoding))
    with pytest.raises(VqgError, match=r"line 2, is not utf-8 text.*data\.encoding"):
        DataSettings(path=path).own_table()
    assert DataSettings(path=path, encoding=encoding).own_table().records[0].questions[0].text == text
    assert vqg.score(path, path, [path], meteor=False, encoding=encoding)["rouge_l"] == pytest.approx(100)
    with pytest.raises(VqgError, match="not the name of an encoding"):
        vqg.score(path, path, meteor=False, encoding="windows")


def test_a_file_in_two_encodings_is_refused_at_the_line_where_they_meet(tmp_path):
    (tmp_path / "t.csv").write_bytes("image,question\na,Où est le café?\n".encode() + b"b,What\x92s that?\n")
    with pytest.raises(VqgError, match=r"line 3, .*Save it as UTF-8"):
        texts_in(tmp_path / "t.csv")


def test_a_long_cell_in_an_unused_column_is_read_and_the_hosts_limit_stays(tmp_path):
    limit = csv.field_size_limit()
    (tmp_path / "t.csv").write_text(f'image,question,mask\na,Why?,"{"0," * limit}"\n')
    assert (texts_in(tmp_path / "t.csv"), csv.field_size_limit()) == ({"a": ["Why?"]}, limit)


def test_unused_columns_take_little_memory(tmp_path):
    path, numbers = tmp_path / "t.csv", ",".join(map(str, range(100, 150)))
    path.write_text(f"image,question,{numbers}\n" + "".join(f"{row},Why?,{numbers}\n" for row in range(3000)))
    tracemalloc.start()
    try:
        assert len(texts_in(path)) == 3000
        assert tracemalloc.get_traced_memory()[1] < 8 * path.stat().st_size
    finally:
        tracemalloc.stop()


def test_a_table_with_too_many_rows_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("vqg.tasks.readers.tables.MAX_ROWS", 2)
    write_rows(tmp_path / "q.parquet", {"image_id": int, "question": str}, ROWS)
    with pytest.raises(VqgError, match="limit of 2 rows"):
        texts_in(tmp_path / "q.parquet")


def test_thumbnails_and_recycle_bins_are_not_the_users_pictures(tmp_path):
    for name in ("a.png", "@eaDir/a.png/THUMB.png", "#recycle/b.png", "$RECYCLE.BIN/c.png", "#recycled art/d.png"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert [path.name for path in pictures_in([tmp_path])] == ["a.png", "d.png"]
    assert [path.name for path in pictures_in([tmp_path / "#recycle"])] == ["b.png"]


def test_parquet(tmp_path):
    write_rows(tmp_path / "q.parquet", {"image_id": int, "question": str}, ROWS)
    assert texts_in(tmp_path / "q.parquet") == EXPECTED


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "image_id,question\n1,Is it red, or blue?\n", "line 2: more cells"),
        ("a.csv", 'image_id,question\n1,"Why?\n2,Who?\n', "line 2.*quotation"),
        ("a.csv", "thing,words\n1,Why?\n", "needs the columns 'image_id' and 'question'"),
        ("a.csv", "image_id,question,Question\n1,a,b\n", "two columns"),
        ("a.csv", "image_id,question\n,Why?\n", "row 2: the image id is empty"),
        ("a.csv", "image_id,question\n1," + "x" * 1001, "past the limit"),
        ("a.csv", "", "needs the columns"),
        ("a.json", "[1, 2]", "row 1: expected an object"),
        ("a.json", '[{"image_id": 1', "not valid JSON"),
        ("a.parquet", "text", "Parquet"),
        ("a.xlsx", "PK", "cannot be read as a workbook"),
        ("a.ods", "PK", "Save it as CSV"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    with pytest.raises(VqgError, match=cause):
        texts_in(tmp_path / name)


def test_a_tables_problems_are_reported_together_by_row(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/é.jpg").touch()
    rows = [
        "image,question,split",
        "sub\\é.jpg,Why?,Validation",
        "gone.jpg,Who?,",
        "sub/é.jpg,,",
        "sub/é.jpg,How?,dev2",
        "ftp://x/y,Eh?,",
    ]
    (tmp_path / "t.csv").write_text("\n".join(rows), encoding="utf-8")
    table = DataSettings(path=tmp_path / "t.csv").own_table()
    assert [(record.image_id, record.split) for record in table.records] == [("sub/é.jpg", "val")]
    with pytest.raises(
        VqgError, match=r"(?s)row 3: there is no file gone.*row 4: the question is empty.*row 5: split.*row 6: ftp"
    ):
        table.refuse([])


def test_score_command(tmp_path, monkeypatch):
    (tmp_path / "theirs.csv").write_text(
        "image_id,questions\n1,Is the dog very big?---Why?\n2,Who is that man?\n3,Eh?\n"
    )
    ours = [(1, "Is the dog very big?"), (1, "zebra"), (2, "who is that man"), (2, "zebra")]
    (tmp_path / "ours.json").write_text(json.dumps([{"image_id": image, "caption": text} for image, text in ours]))
    monkeypatch.chdir(tmp_path)
    scores = json.loads(
        cli_here("score", "ours.json", "theirs.csv", "--training", "theirs.csv", "--no-meteor", "--json")
    )
    assert (scores["n_images"], scores["n_listed"], scores["strength"], scores["inventiveness"]) == (2, 3, 2, 50)
    assert (scores["rouge_l"], scores["oracle_bleu4"]) == pytest.approx((50, 100))
    assert "meteor" not in scores


def test_without_java_meteor_is_absent_and_the_user_is_told(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "a.csv").write_text(CLEAN, encoding="utf-8")
    scores = vqg.score(tmp_path / "a.csv", tmp_path / "a.csv")
    assert not [name for name in scores if "meteor" in name]
    assert "meteor:none" in scores["signature"]
    assert "apt install" in caplog.text


def test_candidates_without_references_are_refused(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN, encoding="utf-8")
    (tmp_path / "b.csv").write_text("image_id,question\n2,Why?\n")
    with pytest.raises(VqgError, match="1 of the 2 images"):
        vqg.score(tmp_path / "a.csv", tmp_path / "b.csv", meteor=False)


def test_empty_candidates_are_never_scored_in_silence(tmp_path, caplog):
    (tmp_path / "theirs.csv").write_text(CLEAN, encoding="utf-8")
    (tmp_path / "ours.csv").write_text("image_id,question\n1,\n2,Why?\n")
    assert vqg.score(tmp_path / "ours.csv", tmp_path / "theirs.csv", meteor=False)["rouge_l"] == pytest.approx(50)
    assert "1 images have an empty question" in caplog.text
    (tmp_path / "ours.csv").write_text("image_id,question\n1,\n2,\n")
    with pytest.raises(VqgError, match="Every question"):
        vqg.score(tmp_path / "ours.csv", tmp_path / "theirs.csv", meteor=False)


def test_a_file_builds_on_a_preset_and_overrides_win(tmp_path):
    (tmp_path / "mine.yaml").write_text("preset: mdn\ndata: {path: here}\ntrain.epochs: 3\ntrain: {hidden: 64}\n")
    config = load_config(str(tmp_path / "mine.yaml"), ["train.epochs=5", "seeds=[1, 2]", "train.learning_rate=1e-4"])
    assert (config.name, config.features.backbone, config.data.path) == ("mine", "vgg19", tmp_path / "here")
    assert (config.train.epochs, config.train.hidden, config.train.learning_rate, config.seeds) == (5, 64, 1e-4, [1, 2])


def test_a_mirrors_password_is_not_saved():
    assert "secret" not in json.dumps(
        load_config("best", ["fetch.coco_mirror=http://me:secret@mirror.invalid/x"]).saved()
    )


@pytest.mark.parametrize("text", ["=1+1", "+x", "-x", "@x", "\t=x", " =x"])
def test_formulas_stay_text_in_spreadsheets(text):
    assert as_text(text) == f"'{text}"
    assert (as_text("Why?"), as_text(-1.5)) == ("Why?", -1.5)
