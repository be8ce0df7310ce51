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
from driving import made, run_here
from hypothesis import given
from hypothesis import strategies as st

import vqg
from vqg.flows.config import load_config
from vqg.storage.errors import StorageError
from vqg.storage.parquet import read_rows, write_rows
from vqg.storage.workspace import Workspace
from vqg.tasks.fetch.scenes import Scene
from vqg.tasks.merge.sources import DataSettings
from vqg.tasks.readers.cells import cell_texts
from vqg.tasks.score.files import read_questions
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
    return {record.image_id: record.questions for record in table.records}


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
        read_questions(write_csv("t.csv", [["image", "question", "blip2"], ["a", "Why so?", "How so?"]]))
    with pytest.raises(VqgError, match="'prediction', 'generated'"):
        bleu(with_predictions("prediction,generated"), GOLD)


def test_file_names_outrank_row_numbers(folder):
    theirs = "id,image_id,file_name,question\n0,7,a.jpg,Whose dog?\n1,8,b.jpg,Which harbour?\n"
    assert bleu("id,file_name,question\n0,b.jpg,Which harbour?\n1,a.jpg,Whose dog?\n", theirs) == 100
    assert bleu("id,img,question\n0,x/b.jpg,Which harbour?\n1,x/a.jpg,Whose dog?\n", theirs) == 100
    assert bleu("id,question\n1,Which harbour?\n0,Whose dog?\n", theirs) == 100


def test_two_datasets_photographs_with_one_number_stay_apart(folder):
    ours = "image_id,question\ncoco/42,Whose dog?\nflickr/42,Which harbour?\n"
    assert bleu(ours, "image_id,question\nflickr/42,Whose dog?\ncoco/42,Which harbour?\n") == 0


def test_a_decoders_marks_are_no_words(folder):
    ours = "image_id,question\n1,<start> any bananas <end> <pad>\n2,[CLS] many apples [SEP]\n"
    assert bleu(ours, "image_id,question\n1,<start> whose dog <end>\n2,[CLS] which harbour [SEP]\n") == 0
    assert cell_texts("<s> a <unk> here</s>") == ["a unk here"]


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
    assert asked(own(path)) == read_questions(path) == {"a.jpg": TWO}


@pytest.mark.parametrize("value", [TWO, [{"text": text} for text in TWO], {"question": TWO, "id": [1, 2]}])
def test_several_questions_in_json(folder, value):
    Path("t.json").write_text(json.dumps({"image": "a.jpg", "questions": value}))
    assert asked(own("t.json")) == read_questions(Path("t.json")) == {"a.jpg": TWO}


@pytest.mark.parametrize("header", ["img,Question,Question 2", "filepath,q1,q2", "image_id,question,question.1"])
def test_numbered_columns(folder, header):
    path = write_csv("t.csv", [header.split(","), ["a.jpg", *TWO], ["b.jpg", "Why?", ""]])
    assert asked(own(path)) == read_questions(path) == {"a.jpg": TWO, "b.jpg": ["Why?"]}


PIECES = st.lists(st.sampled_from(["Is it", "so", ",", ", ", '"', "'", " ", ";", "5", "é"]), max_size=6)


@given(st.lists(PIECES.map(lambda pieces: " ".join(f"Why {''.join(pieces)}?".split())), min_size=1, max_size=4))
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, questions):
    rows = [["image", "question", "note"], *([f"{place}.jpg", text, "x"] for place, text in enumerate(questions))]
    path = write_csv(tmp_path_factory.getbasetemp() / "written.csv", rows)
    assert list(read_questions(path).values()) == [[text] for text in questions]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a.jpg,If it rains, where do they go?,\nb.jpg,Who?,A dog", "line 2: 'If it rains' seems to go on"),
        ("b.jpg,Who?,A dog\na.jpg,If it rains, where do they go", "line 3: 'If it rains' seems to go on"),
        ("b.jpg,Who?\nb.jpg,Why?\na.jpg,If so,where?", "line 4: 'If so' seems to go on"),
        ('a.jpg,"Why?,x\nb.jpg,Is it 5",y', "line 2: a quotation mark opens here and closes on line 3"),
        ('a.jpg,"who made it\nis it old",', "one question or several"),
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


def test_a_workbook(folder):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet("Questions")
    for row in (["My study"], [], ["Image", "Question"], ["a.jpg", "\n".join(TWO)], [], ["b.jpg", "Why?"]):
        sheet.append(row)
    workbook.save("t.xlsx")
    assert asked(own("t.xlsx")) == read_questions(Path("t.xlsx")) == {"a.jpg": TWO, "b.jpg": ["Why?"]}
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
    columns = {"image": str, "rank": int, "question": str, "confidence": float, "error": str}
    rows = [{"image": "broken.jpg", "error": "damaged picture, sadly"}]
    rows += [
        {"image": image, "rank": 1, "question": one, "confidence": 0.5} for image in answers for one in answers[image]
    ]
    if path.suffix == ".csv":
        write_csv(path, [list(columns), *([as_text(row.get(column)) for column in columns] for row in rows)])
    elif path.suffix == ".parquet":
        write_rows(path, columns, rows)
    else:
        lines = [{"image": image, "model": "best", "questions": texts} for image, texts in answers.items()]
        path.write_text("".join(json.dumps(line) + "\n" for line in [rows[0], *lines]))
    assert read_questions(path) == {"broken.jpg": []} | answers
    write_csv("theirs.csv", [["image", "question"], *([image, "---".join(answers[image])] for image in answers)])
    assert round(vqg.score(path, "theirs.csv", meteor=False)["bleu1"]) == 100
    monkeypatch.chdir("out")
    assert asked(own(path)) == {f"../{image}": texts for image, texts in answers.items()}


def test_an_address_is_not_taken_for_a_folder(folder):
    with pytest.raises(VqgError, match=r"s3:// addresses are not read\. Copy or mount"):
        load_config("best", [], "s3://bucket/questions.csv")
    with pytest.raises(StorageError, match="starts with gs://"):
        Workspace(Path("gs://bucket/w").absolute())
    with pytest.raises(VqgError, match="s3:// addresses"):
        read_questions(Path("s3://bucket/q.csv"))
