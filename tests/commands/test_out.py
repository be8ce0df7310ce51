"""Commands that write where the user says: they keep the user's work, and their own."""

import csv
import io
import json
import os
import random
import resource
import shutil
import signal
import stat
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from driving import cli_here, run_here
from PIL import Image
from pillow_heif import from_pillow
from pupil import question_about, teach, write_table
from typer.testing import CliRunner

import vqg
from vqg.cli import app
from vqg.storage.workspace import Workspace
from vqg_models.errors import VqgError
from vqg_models.question import Question
from vqg_models.questioner import Questioner
from vqg_models.vision.folders import pictures_in

both_formats = pytest.mark.parametrize("name", ["asked.csv", "asked.parquet"])


@pytest.fixture(autouse=True)
def here(pupils, once, tmp_path, monkeypatch):
    """A folder of the user's, with 40 pictures and a workspace that has learned from them."""

    def make(path):
        teach(Workspace(path / "workspace"), write_table(path / "pets.csv", range(40)), 10)

    monkeypatch.chdir(shutil.copytree(once("asked-about", make), tmp_path / "here"))
    (tmp_path / "cache").mkdir()
    monkeypatch.setattr("vqg.tasks.out_files.shared_cache", lambda name: tmp_path / "cache")


def ask(*arguments):
    return CliRunner().invoke(app, ["ask", "--model", "pupil", *arguments], catch_exceptions=False)


def rows_of(name):
    path = Path(name)
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    with path.open(newline="") as file:
        return list(csv.DictReader(file) if path.suffix == ".csv" else map(json.loads, file))


def listing():
    return {path.name for path in Path().iterdir()}


def after(count, happen, monkeypatch):
    """Make something happen once `ask` has answered for so many pictures."""
    stream = Questioner.stream

    def disturbed(*arguments):
        for done, answer in enumerate(stream(*arguments)):
            if done == count:
                happen()
            yield answer

    monkeypatch.setattr(Questioner, "stream", disturbed)


@contextmanager
def files_of_at_most(size):
    """A write past this size is cut short and fails, as on a full disk."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        with patch("sys.dont_write_bytecode", True):  # Python would keep a module's file that was cut short.
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@both_formats
def test_the_table_has_the_records_columns_and_replaces_its_own_file(name):
    before = listing()
    ask("pictures", "--out", name)
    Path("pictures/2.png").write_text("no")
    assert ask("pictures/1.png", "pictures/2.png", "--out", name).exit_code == 1
    good, bad = rows_of(name)
    assert list(good) == ["image", "rank", "question_id", "question", "style", "answer", "confidence", "error"]
    question = Question(question_about(Image.open("pictures/1.png")))
    filled = [str(value) for value in good.values() if value]
    assert filled == ["pictures/1.png", "1", question.id, question.text, "natural"]
    assert [column for column, value in bad.items() if value] == ["image", "error"]
    assert listing() == before | {name}


@pytest.mark.parametrize("command", [["ask", "pictures", "--model", "pupil", "--out"], ["export-questions"]])
def test_a_corrected_table_or_the_users_own_is_refused_before_any_work(command, monkeypatch):
    cli_here(*command, "asked.csv")
    written = Path("asked.csv").read_text()
    Path("asked.csv").write_text(written.replace("Who", "Why", 1))
    Path("copy.csv").write_text(written)
    for name in ("asked.csv", "copy.csv", "pets.csv"):
        content = Path(name).read_bytes()
        with monkeypatch.context() as unloadable:
            unloadable.setattr(vqg.api, "load", lambda *_: pytest.fail("The model was loaded."))
            with pytest.raises(VqgError, match=f"{name}.*--overwrite"):
                cli_here(*command, name)
        assert Path(name).read_bytes() == content
    cli_here(*command, "asked.csv", "--overwrite")
    assert Path("asked.csv").read_text() == written


def test_one_command_does_not_replace_anothers_file():
    ask("pictures", "--out", "asked.csv")
    with pytest.raises(VqgError, match="--overwrite"):
        cli_here("export-questions", "asked.csv")


@both_formats
@pytest.mark.parametrize("given", ["pitcures", "pictures/1.png pitcures", "empty", "note.txt", "note.txt --overwrite"])
def test_a_mistyped_name_never_costs_the_good_file(name, given):
    Path("empty").mkdir()
    Path("note.txt").write_text("no picture")
    ask("pictures", "--out", name)
    content, before = Path(name).read_bytes(), listing()
    with pytest.raises(VqgError, match=r"left as it was|no pictures"):
        ask(*given.split(), "--out", name)
    assert (Path(name).read_bytes(), listing()) == (content, before)


@pytest.mark.parametrize("existed", [True, False])
def test_a_file_that_is_saved_while_ask_runs_is_kept_and_so_are_the_new_rows(existed, monkeypatch):
    if existed:
        ask("pictures", "--out", "asked.csv")
    after(3, lambda: Path("asked.csv").write_text("mine"), monkeypatch)
    with pytest.raises(VqgError, match="changed meanwhile") as refusal:
        ask("pictures", "--out", "asked.csv")
    (kept,) = Path().glob("asked.partial*")
    assert kept.name in str(refusal.value)
    assert (Path("asked.csv").read_text(), len(rows_of(kept))) == ("mine", 40)


@both_formats
def test_ctrl_c_keeps_the_finished_rows_and_the_earlier_file(name, monkeypatch, caplog):
    ask("pictures", "--out", name)
    whole = rows_of(name)
    after(7, lambda: signal.default_int_handler(signal.SIGINT, None), monkeypatch)
    assert ask("pictures", "--out", name).exit_code == 130
    (kept,) = Path().glob("asked.partial*")
    assert (kept.suffix, rows_of(kept), rows_of(name)) == (Path(name).suffix, whole[:7], whole)
    assert kept.name in caplog.text


@both_formats
def test_a_full_disk_keeps_whole_rows_and_the_earlier_file(name, caplog):
    ask("pictures", "--out", name)
    whole = rows_of(name)
    with pytest.raises(OSError, match="too large"), files_of_at_most(1000):
        ask("pictures", "--out", name)
    (kept,) = Path().glob("asked.partial*")
    rows = rows_of(kept)
    assert len(rows) >= 5
    assert (rows, rows_of(name)) == (whole[: len(rows)], whole)
    assert kept.name in caplog.text


@both_formats
def test_a_private_file_stays_private_and_a_link_stays_a_link(name, monkeypatch):
    target, modes = Path("elsewhere", name), []
    ask("pictures/1.png", "--out", str(target))
    target.chmod(0o640)
    Path(name).symlink_to(target)
    after(1, lambda: modes.extend(path.stat().st_mode for path in target.parent.iterdir()), monkeypatch)
    ask("pictures", "--out", name)
    assert (Path(name).is_symlink(), len(rows_of(target))) == (True, 40)
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    assert [mode & stat.S_IROTH for mode in modes] == [0, 0]


def test_without_a_cache_it_writes_and_then_asks_before_replacing(tmp_path):
    (tmp_path / "cache").rmdir()
    ask("pictures", "--out", "asked.csv")
    assert len(rows_of("asked.csv")) == 40
    with pytest.raises(VqgError, match="--overwrite"):
        ask("pictures", "--out", "asked.csv")


def test_only_a_plain_file_is_ever_replaced():
    os.mkfifo("pipe.csv")
    with pytest.raises(VqgError, match="Cannot write"):
        ask("pictures", "--out", "pipe.csv", "--overwrite")


def encoded(number, kind):
    picture, file = Image.frombytes("RGB", (32, 32), random.Random(number).randbytes(3072)), io.BytesIO()
    if kind == "heic":
        from_pillow(picture).save(file)
    else:
        picture.save(file, kind)
    return file.getvalue()


def exported_split(pictures):
    """The file that `export-split` writes for each of these, which are (name, content) in a Parquet table."""
    others = [(f"{number}.png", encoded(number, "png")) for number in range(100, 130)]
    splits = ["test"] * len(pictures) + ["train", "train", "val"] * 10
    rows = [
        {"image": {"path": name, "bytes": content}, "question": f"Is this number {place}?", "split": split}
        for place, ((name, content), split) in enumerate(zip(pictures + others, splits, strict=True))
    ]
    pq.write_table(pa.Table.from_pylist(rows), "set.parquet")
    run_here(Workspace(Path("other")), Path("set.parquet").absolute(), until="merge")
    cli_here("export-split", "split", "-w", "other")
    files = {row["question"]: Path("split", row["image"]) for row in rows_of("split/references.csv")}
    files = [files[row["question"]] for row in rows[: len(pictures)]]
    assert [file.read_bytes() for file in files] == [content for _, content in pictures]
    assert sorted(pictures_in([Path("split/photographs")])) == sorted(files)
    return files


def test_export_split_names_a_picture_of_every_format():
    kinds = ["heic", "avif", "jpeg", "png", "webp", "tiff", "bmp", "gif", "ppm"]
    files = exported_split([(f"a {kind}", encoded(number, kind)) for number, kind in enumerate(kinds)])
    assert " ".join(file.suffix for file in files) == ".heic .avif .jpg .png .webp .tif .bmp .gif .ppm"


def test_export_split_gives_every_id_a_file_of_its_own():
    names = ["a", "a.png", "../a.png", "a.png/b.png", ".hidden/c.png", "long" * 100, "..", "nul\0", "fine/d.png"]
    files = exported_split([(name, encoded(number, "png")) for number, name in enumerate(names)])
    assert files[-1].name == "d.png"


@pytest.mark.parametrize("command", ["export-split", "export"])
def test_a_failure_leaves_no_folder_and_an_existing_one_is_refused(command):
    before = listing()
    with pytest.raises(OSError, match="too large"), files_of_at_most(500):
        cli_here(command, "new")
    assert listing() == before
    cli_here(command, "new")
    assert listing() == before | {"new"}
    with pytest.raises(VqgError, match="already exists"):
        cli_here(command, "new")


def test_export_split_names_a_photograph_that_has_changed():
    run_here(Workspace(Path("other")), Path("pets.csv").absolute(), until="merge")
    Path("pictures/5.png").write_bytes(encoded(0, "png"))
    with pytest.raises(VqgError, match=r"5\.png is not as it was"):
        cli_here("export-split", "new", "-w", "other")
