"""A table is read as its writer meant, or refused with the cause."""

import csv
import io
import json
import logging
from pathlib import Path

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from driving import cli_here, made, run_here
from hypothesis import given
from hypothesis import strategies as st
from pupil import teach, write_table

import vqg
from vqg.flows.config import load_config
from vqg.storage.errors import StorageError
from vqg.storage.parquet import read_rows, write_rows
from vqg.storage.workspace import Workspace
from vqg.tasks.fetch.scenes import Scene
from vqg.tasks.merge.sources import DataSettings
from vqg.tasks.readers.cells import cell_texts
from vqg.tasks.readers.questions import read_questions
from vqg.tasks.tables.formats import as_text
from vqg_models.errors import VqgError

TWO = ["Who's that?", "Is it old, or new?"]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.jpg", "b.jpg"):
        (tmp_path / name).touch()
    return tmp_path


def own(path, **settings):
    table = DataSettings(path=Path(path).absolute(), **settings).own_table()
    table.refuse([])
    return table


def own_text(text, **settings):
    Path("t.csv").write_text(text)
    return own("t.csv", **settings)


def asked(table):
    return {record.image_id: [question.text for question in record.questions] for record in table.records}


def texts_in(path):
    return {image: [question.text for question in found] for image, found in read_questions(path).items()}


def write_csv(path, rows):
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return Path(path)


def bleu(candidates, references, **columns):
    Path("ours.csv").write_text(candidates)
    Path("theirs.csv").write_text(references)
    return round(vqg.score("ours.csv", "theirs.csv", meteor=False, **columns)["bleu1"])


GOLD = "image_id,question\n1,Whose dog is this?\n2,Where was the harbour?\n"


def with_predictions(header):
    return f"image_id,{header}\n1,Whose dog is this?,Any bananas left\n2,Where was the harbour?,Many apples here\n"


@pytest.mark.parametrize(
    "header", ["question,prediction", "reference,Generated Question", "gold,question", "caption,model_output"]
)
def test_predictions_are_scored_and_not_the_gold_column(folder, header):
    both = with_predictions(header)
    assert (bleu(both, GOLD), bleu(both, both)) == (0, 0)


def test_a_column_of_unknown_meaning_is_refused_until_one_is_named(folder):
    both = with_predictions("question,blip2")
    with pytest.raises(VqgError, match="'question' or in 'blip2'"):
        bleu(both, GOLD)
    assert (bleu(both, GOLD, candidate_column="blip2"), bleu(both, GOLD, candidate_column="question")) == (0, 100)
    with pytest.raises(VqgError, match="'question' or in 'blip2'"):
        texts_in(write_csv("t.csv", [["image", "question", "blip2"], ["a", "Why so?", "How so?"]]))
    with pytest.raises(VqgError, match="'prediction', 'generated'"):
        bleu(with_predictions("prediction,generated"), GOLD)


def test_file_names_outrank_row_numbers(folder):
    theirs = "id,image_id,file_name,question\n0,7,a.jpg,Whose dog?\n1,8,b.jpg,Which harbour?\n"
    assert bleu("id,file_name,question\n0,b.jpg,Which harbour?\n1,a.jpg,Whose dog?\n", theirs) == 100
    ours = "id,img,question\n0,x/b.jpg,Which harbour?\n1,x/a.jpg,Whose dog?\n"
    with pytest.raises(VqgError, match="--image-column"):
        bleu(ours, theirs)
    assert bleu(ours, theirs, image_column=["img", "file_name"]) == 100
    assert bleu("id,question\n1,Which harbour?\n0,Whose dog?\n", theirs) == 100


def test_two_datasets_photographs_with_one_number_stay_apart(folder):
    ours = "image_id,question\ncoco/42,Whose dog?\nflickr/42,Which harbour?\n"
    assert bleu(ours, "image_id,question\nflickr/42,Whose dog?\ncoco/42,Which harbour?\n") == 0


def test_ids_that_differ_in_their_zeros_are_two_images(folder):
    both = write_csv("t.csv", [["image", "question"], ["007", "Where is the bus going?"], ["7", "Whose cat is it?"]])
    assert vqg.score(both, both, meteor=False)["n_images"] == 2
    assert bleu("image_id,question\n001,Whose dog is this?\n2.0,Where was the harbour?\n", GOLD) == 100


def test_a_prediction_that_equals_its_reference_is_scored(folder):
    captions = ["A red bus on a street.", "A cat asleep on a sofa."]
    rows = [[at, "Describe this image.", [text, "A photo taken by day."], text] for at, text in enumerate(captions)]
    both = write_csv("t.csv", [["index", "question", "answer", "prediction"], *rows])
    scores = vqg.score(both, both, meteor=False, image_column="index", reference_column="answer")
    assert scores["cider"] == pytest.approx(500)


@pytest.mark.parametrize(
    ("near", "reference", "other"),
    [
        ("这只狗是什么品种的？", "这只狗是什么品种？", "公交车开往哪里？"),
        ("この犬の名前は何？", "この犬の名前は何ですか？", "バスはどちらへ？"),
        ("หมาตัวนี้ชื่ออะไรครับ", "หมาตัวนี้ชื่ออะไร", "รถเมล์ไปไหน"),
    ],
    ids=["Chinese", "Japanese", "Thai"],
)
def test_a_script_without_spaces_is_scored_by_its_letters(folder, near, reference, other):
    theirs = f"image,question\n1,{reference}\n2,{other}\n"
    assert 60 < bleu(f"image,question\n1,{near}\n", theirs) < 100
    assert bleu(f"image,question\n2,{near}\n", theirs) < 30


@pytest.mark.parametrize("two", [["ما هذا؟", "أين الكلب؟"], ["Τι είναι;", "Πού πάει;"], ["这是什么？", "狗呢？"]])
def test_lines_end_with_their_own_scripts_marks(folder, two):
    assert asked(own(write_csv("t.csv", [["image", "question"], ["a.jpg", "\n".join(two)]]))) == {"a.jpg": two}


def test_the_pictures_marker_is_no_part_of_a_question(folder):
    rows = [{"image": "a.jpg", "question": "<image>\nWho?"}, {"image": "b.jpg", "question": "Why?\n<image>"}]
    Path("t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert asked(own("t.jsonl")) == {"a.jpg": ["Who?"], "b.jpg": ["Why?"]}


def test_excels_escapes_are_no_part_of_a_question(folder):
    rows = [["image", "question"], ["a.jpg_x000D_", "_x000D_\n".join(TWO)], ["b.jpg", "Why?_x000D_"]]
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save("t.xlsx")
    assert asked(own("t.xlsx")) == asked(own(write_csv("t.csv", rows))) == {"a.jpg": TWO, "b.jpg": ["Why?"]}


def styles(text, **settings):
    records = own_text(f"image,question,{text}", **settings).records
    return [(record.dataset, *(question.style for question in record.questions)) for record in records]


def test_a_row_or_a_setting_says_that_questions_are_literal(folder):
    table = "Style\na.jpg,Who?,natural\na.jpg,Is it red?,Literal\na.jpg,Why?,\n"
    assert styles(table) == [("own", "natural", "natural"), ("own-literal", "literal")]
    assert styles(table, style="literal") == [("own", "natural"), ("own-literal", "literal", "literal")]


def test_a_column_of_other_styles_is_left_alone_unless_it_may_be_ours(folder):
    paintings = "style\na.jpg,Who?,cubism\nb.jpg,Why?,natural\n"
    assert styles(paintings) == [("own", "natural")] * 2
    assert styles(paintings, style="literal") == [("own-literal", "literal")] * 2
    mistyped = "style\na.jpg,Who?,litteral\nb.jpg,Why?,literal\n"
    with pytest.raises(VqgError, match=r"row 2: style is 'litteral'.*data\.style_column=none"):
        styles(mistyped)
    assert styles(mistyped, style_column="none") == [("own", "natural")] * 2
    with pytest.raises(VqgError, match="kind is 'factual'"):
        styles("kind\na.jpg,Who?,factual\n", style_column="kind")


def test_a_decoders_marks_are_no_words(folder):
    ours = "image_id,question\n1,<start> any bananas <end> <pad>\n2,[CLS] many apples [SEP]\n"
    assert bleu(ours, "image_id,question\n1,<start> whose dog <end>\n2,[CLS] which harbour [SEP]\n") == 0
    assert cell_texts("<s> a <unk> here</s>") == ["a unk here"]
    assert cell_texts("\x1b[1;32mWhy?\x1b[0m\0") == ["Why?"]


@pytest.mark.parametrize(
    "cell",
    [
        *(repr(TWO), json.dumps(TWO), repr(tuple(TWO)), str(np.array(TWO))),
        repr([{"question": text, "id": 1} for text in TWO]),
        *("\n".join(TWO), "\r\n\r\n".join(TWO), "---".join(TWO), " | ".join(TWO)),
        f"1. {TWO[0]}\n2. {TWO[1]}",
        "Who's\nthat?\nIs it old,\nor new?",
    ],
)
def test_several_questions_in_a_cell(folder, cell):
    path = write_csv("t.csv", [["image", "questions"], ["a.jpg", cell]])
    assert asked(own(path)) == texts_in(path) == {"a.jpg": TWO}


@pytest.mark.parametrize("value", [TWO, [{"text": text} for text in TWO], {"question": TWO, "id": [1, 2]}])
def test_several_questions_in_json(folder, value):
    Path("t.json").write_text(json.dumps({"image": "a.jpg", "questions": value}))
    assert asked(own("t.json")) == texts_in(Path("t.json")) == {"a.jpg": TWO}


@pytest.mark.parametrize("header", ["img,Question,Question 2", "filepath,q1,q2", "image_id,question,question.1"])
def test_numbered_columns(folder, header):
    path = write_csv("t.csv", [header.split(","), ["a.jpg", *TWO], ["b.jpg", "Why?", ""]])
    assert asked(own(path)) == texts_in(path) == {"a.jpg": TWO, "b.jpg": ["Why?"]}


PIECES = st.lists(st.sampled_from(["Is it", "so", ",", ", ", '"', "'", " ", ";", "5", "é"]), max_size=6)


@given(st.lists(PIECES.map(lambda pieces: " ".join(f"Why {''.join(pieces)}?".split())), min_size=1, max_size=4))
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, questions):
    rows = [["image", "question", "note"], *([f"{place}.jpg", text, "x"] for place, text in enumerate(questions))]
    path = write_csv(tmp_path_factory.getbasetemp() / "written.csv", rows)
    assert list(texts_in(path).values()) == [[text] for text in questions]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a.jpg,If it rains, where do they go?,\nb.jpg,Who?,A dog", "line 2: 'If it rains' seems to go on"),
        ("b.jpg,Who?,A dog\na.jpg,If it rains, where do they go", "line 3: 'If it rains' seems to go on"),
        ("b.jpg,Who?\nb.jpg,Why?\na.jpg,If so,where?", "line 4: 'If so' seems to go on"),
        ('a.jpg,"Why?,x\nb.jpg,Is it 5",y', "line 2: a quotation mark opens here and closes on line 3"),
        ('a.jpg,"who made it\nis it old",', "one question or several"),
        ('a.jpg,"What sport is this?\nAnswer in one word.",', "more than questions"),
        ('a.jpg,"Which fruit is this?\n(A) pear\n(B) plum",', "more than questions"),
        ('a.jpg,"Q: What is it?\nA: A bus.",', "more than questions"),
        ("a.jpg,\"['Who?', 'Is it\",", "cut off"),
        ('a.jpg,"[Who?, Why?]",', "list without quotes"),
        ("a.jpg,#N/A,", "spreadsheet error"),
        ("s3://bucket/a.jpg,Why?,", "only http and https"),
        (f"data:image/png;base64{'A' * 90_000},Why?,", "a picture as text"),
        (f"{'x' * 4000},Why?,", "there is no file"),
    ],
    ids=lambda value: value[:20],
)
def test_what_would_be_a_guess_is_refused_briefly(folder, rows, cause):
    with pytest.raises(VqgError, match=cause) as raised:
        own_text(f"image,question,caption\n{rows}\n")
    assert len(str(raised.value)) < 800


def test_spaces_after_commas_cut_no_text(folder):
    table = own_text('image, question, caption, split\na.jpg,"If so, who?", A dog, val\nb.jpg, who is it, A cat, val')
    assert asked(table) == {"a.jpg": ["If so, who?"], "b.jpg": ["who is it"]}


@pytest.mark.parametrize("name", ["split", "Set", "subset", "partition"])
def test_a_split_on_one_row_holds_for_its_photograph(folder, name):
    table = own_text(f"image,question,{name}\na.jpg,Who?,val\na.jpg,Why?,\nb.jpg,Who?,\nb.jpg,How?,test\n")
    assert [(one.image_id, one.split, len(one.questions)) for one in table.records] == [
        ("a.jpg", "val", 2),
        ("b.jpg", "test", 2),
    ]


def test_settings_name_the_columns_and_the_choice_is_told(folder, caplog):
    text = "bild,frage,mehr,question,set\na,Who?,Why?,Eh?,B\n"
    with pytest.raises(VqgError, match=r"data\.image_column"):
        own_text(text)
    with pytest.raises(VqgError, match=r"data\.split_column=none"):
        own_text(text, image_column="bild")
    settings = ["data.image_column=bild", "data.question_column=frage,mehr", "data.split_column=none"]
    table = load_config("best", settings, "t.csv").data.own_table()
    assert asked(table) == {"a.jpg": ["Who?", "Why?"]}
    assert table.notes[0].endswith("image from 'bild'; question from 'frage', 'mehr'. Not used: 'question', 'set'.")
    with caplog.at_level(logging.INFO):
        bleu(with_predictions("question,prediction"), GOLD)
    assert "question from 'prediction'. Not used: 'question'" in caplog.text


def test_a_caption_may_have_several_lines_under_any_header(folder):
    text = 'image,question,Beschreibung\na.jpg,Who?,"A dog\non a beach."\n'
    assert own_text(text, caption_column=["Beschreibung"]).records[0].captions == ["A dog on a beach."]


def test_a_workbook(folder):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet("Questions")
    for row in (["My study"], [], ["Image", "Question"], ["a.jpg", "\n".join(TWO)], [], ["b.jpg", "Why?"]):
        sheet.append(row)
    workbook.save("t.xlsx")
    assert asked(own("t.xlsx")) == texts_in(Path("t.xlsx")) == {"a.jpg": TWO, "b.jpg": ["Why?"]}
    workbook.copy_worksheet(sheet)
    workbook.save("t.xlsx")
    with pytest.raises(VqgError, match="each of the sheets"):
        own("t.xlsx")


def jpeg(number):
    Scene.numbered(number).draw().save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


SPLITS = {"train": range(12), "validation": range(12, 15), "test": range(15, 17)}


def merged_sizes(data):
    merged = made(run_here(Workspace("w"), data, until="merge"), "merge")
    return {row["split"]: (row["images"], row["questions"]) for row in read_rows(merged / "splits.parquet")}


def test_a_hugging_face_image_folder(folder):
    for split, numbers in SPLITS.items():
        Path("set", split).mkdir(parents=True)
        for place, number in enumerate(numbers):
            Path("set", split, f"{place}.jpg").write_bytes(jpeg(number))
        rows = [[f"{place}.jpg", "Why?"] for place in range(len(numbers))]
        write_csv(f"set/{split}/metadata.csv", [["file_name", "question"], *rows])
    assert merged_sizes("set") == {"train": (12, 12), "val": (3, 3), "test": (2, 2)}
    with Path("set/test/metadata.csv").open("a") as file:
        file.write("0.jpg,Who?\n")
    assert merged_sizes("set")["test"] == (2, 3)


@pytest.mark.parametrize(
    "tables",
    [
        {"train/metadata.csv": "train", "eval/metadata.csv": "test", "my_dev-2/metadata.csv": "val"},
        {"train/a/metadata.csv": "train", "train/b/c/metadata.csv": "train", "en/evaluation/metadata.csv": "test"},
        {"train_part1.parquet": "train", "my-test.parquet": "test", "data/x.valid.0.parquet": "val"},
        {"default/train/0000.parquet": "train", "default/test/train-0.parquet": "test"},
        {"train/metadata.csv": "train", "contest/metadata.csv": None},
    ],
)
def test_splits_are_named_as_datasets_names_them(folder, tables):
    for name in tables:
        path = Path("set", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.with_suffix(".jpg").touch()
        row = {"file_name": f"{path.stem}.jpg", "question": f"Is it {name}?"}
        if path.suffix == ".csv":
            write_csv(path, [row, row.values()])
        else:
            pq.write_table(pa.Table.from_pylist([row]), path)
    stored = Workspace("set/w").create().root / "store/train/key"
    stored.mkdir(parents=True)
    (stored / "history.parquet").touch()
    table = own("set")
    splits = {Path(record.image_id).with_suffix(""): record.split for record in table.records}
    assert splits == {Path(name).with_suffix(""): split for name, split in tables.items() if split}
    assert sum("is left out" in note for note in table.notes) == list(tables.values()).count(None)


def test_one_table_at_the_top_takes_its_splits_from_its_pictures_folders(folder):
    names = ["images/train/a.jpg", "images/eval/a.jpg", "test-tube.jpg"]
    for name in names:
        Path("set", name).parent.mkdir(parents=True, exist_ok=True)
        Path("set", name).touch()
    write_csv("set/metadata.csv", [["file_name", "question"], *([name, "Why?"] for name in names)])
    assert [record.split for record in own("set").records] == ["train", "test", ""]


@pytest.mark.parametrize("name", [None, "same.jpg"])
def test_parquet_with_embedded_pictures(folder, name):
    Path("set/data").mkdir(parents=True)
    for split, numbers in SPLITS.items():
        rows = [{"image": {"bytes": jpeg(one), "path": name}, "question": text} for one in numbers for text in TWO]
        pq.write_table(pa.Table.from_pylist(rows), f"set/data/{split}-00000-of-00001.parquet")
    expected = {"train": (12, 24), "val": (3, 6), "test": (2, 4)}
    assert merged_sizes("set") == expected
    next(Path("w/downloads/embedded").glob("*/*")).unlink()
    assert merged_sizes("set") == expected
    assert len(own("set/data/train-00000-of-00001.parquet").records) == 12


@pytest.mark.parametrize("name", ["q.csv", "q.parquet", "q.txt"])
def test_what_ask_writes_is_read_as_it_is(folder, monkeypatch, name):
    Path("out").mkdir()
    Path("=b.jpg").touch()
    path, answers = Path("out", name).absolute(), {"a.jpg": TWO, "=b.jpg": ["-5 degrees?"]}
    columns = {"image": str, "rank": int, "question_id": str, "question": str, "style": str, "answer": str}
    columns |= {"confidence": float, "error": str}
    more = {"rank": 1, "question_id": "0f", "style": "literal", "answer": "It is an old dog.", "confidence": 0.5}
    rows = [{"image": "broken.jpg", "error": "damaged picture, sadly"}]
    rows += [{"image": image, "question": one} | more for image in answers for one in answers[image]]
    if path.suffix == ".csv":
        write_csv(path, [list(columns), *([as_text(row.get(column)) for column in columns] for row in rows)])
    elif path.suffix == ".parquet":
        write_rows(path, columns, rows)
    else:
        lines = [
            {"image": image, "questions": texts, "confidence": [1], "style": "literal"}
            for image, texts in answers.items()
        ]
        path.write_text("".join(json.dumps(line) + "\n" for line in [rows[0], *lines]))
    assert texts_in(path) == {"broken.jpg": []} | answers
    write_csv("theirs.csv", [["image", "question"], *([image, "---".join(answers[image])] for image in answers)])
    assert round(vqg.score(path, "theirs.csv", meteor=False)["bleu1"]) == 100
    monkeypatch.chdir("out")
    assert asked(own(path)) == {f"../{image}": texts for image, texts in answers.items()}
    assert {record.dataset for record in own(path).records} == {"own-literal"}


def test_the_paths_that_ask_wrote_start_from_where_it_ran(pupils, folder, monkeypatch):
    teach(Workspace(folder / "workspace"), write_table(folder / "pets.csv", range(20)), 10, until="train")
    Path("out").mkdir()
    ask = ("ask", "pictures/2.png", "--model", "pupil")
    cli_here(*ask, "--out", "out/q.csv")
    cli_here(*ask, "--out", "out/q.parquet")
    printed = cli_here(*ask, "--json")
    Path("out/q.json").write_text(printed)
    monkeypatch.chdir("workspace")
    for name in ("q.csv", "q.parquet", "q.json"):
        assert asked(own(folder / "out" / name)) == {"../pictures/2.png": json.loads(printed)["questions"]}


def test_an_address_is_not_taken_for_a_folder(folder):
    with pytest.raises(VqgError, match=r"s3:// addresses are not read\. Copy or mount"):
        load_config("best", [], "s3://bucket/questions.csv")
    with pytest.raises(StorageError, match="starts with gs://"):
        Workspace(Path("gs://bucket/w").absolute())
    with pytest.raises(VqgError, match="s3:// addresses"):
        texts_in(Path("s3://bucket/q.csv"))
