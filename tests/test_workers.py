"""Worker processes, and the decoding that a GPU gives them."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from driving import all_ended, started, wait_until
from PIL import Image

from vqg_models.errors import VqgError
from vqg_models.vision import pictures, squares
from vqg_models.vision.pictures import PictureError, read_file
from vqg_models.vision.squares import Squares
from vqg_models.workers import WorkerDied, WorkerError, Workers

UNGUARDED = """
import multiprocessing, os, time
from vqg_models.workers import Workers

def work():
    workers = Workers(1, {})
    print(os.getpid(), workers.call(os.readlink, "/proc/self"), flush=True)
    workers.call(time.sleep, 600)

daemon = multiprocessing.get_context("fork").Process(target=work, daemon=True)
daemon.start()
daemon.join()
"""


def test_workers_start_in_an_unguarded_scripts_daemon_and_end_when_it_is_killed(tmp_path):
    script, log = tmp_path / "script.py", tmp_path / "log"
    script.write_text(UNGUARDED)
    with started([sys.executable, script], log):
        wait_until(lambda: log.read_text().endswith("\n"), 30)
        parent, worker = (psutil.Process(int(pid)) for pid in log.read_text().split())
        assert worker.parent() == parent
        parent.kill()
        wait_until(lambda: all_ended([worker]), 10)


def test_errors_come_back_and_a_dead_worker_is_replaced(tmp_path):
    workers = Workers(1, {})
    with pytest.raises(VqgError, match="No such file"):
        workers.call(read_file, tmp_path / "missing")
    with pytest.raises(WorkerError, match="ValueError"):
        workers.call(int, "x")
    with pytest.raises(WorkerDied):
        workers.call(os._exit, 3)
    worker = psutil.Process(int(workers.call(os.readlink, "/proc/self")))
    del workers
    assert all_ended([worker])


@pytest.fixture
def paths(tmp_path):
    random = np.random.default_rng(0)
    for number in range(12):
        Image.fromarray(random.integers(256, size=(40 + number, 60, 3), dtype=np.uint8)).save(
            tmp_path / f"{number}.jpg"
        )
    return [tmp_path / f"{number}.jpg" for number in range(12)]


@pytest.fixture
def at_once(monkeypatch):
    monkeypatch.setattr(squares, "WORTH_STARTING", 0)


@pytest.fixture
def decoded_here(monkeypatch):
    sources = []

    def decode(source, size):
        sources.append(source)
        return pictures.decode_square(source, size)

    monkeypatch.setattr(squares, "decode_square", decode)
    return sources


def results(decoder, sources):
    decoded = decoder.decode(sources, lambda same: same, 8)
    return [str(one) if isinstance(one, PictureError) else (one.pixels.tobytes(), one.is_blank) for one in decoded]


def test_workers_give_the_threads_pixels_and_errors(paths, tmp_path, at_once, decoded_here, monkeypatch):
    (tmp_path / "cut.jpg").write_bytes(paths[0].read_bytes()[:700])
    Image.new("RGB", (50, 50), "red").save(tmp_path / "blank.png")
    odd = [tmp_path / "cut.jpg", tmp_path / "missing.jpg", tmp_path / "blank.png", paths[1].read_bytes()]
    sources = [*paths, *odd, Image.new("L", (9, 9)), Path("3.jpg"), paths[4]]
    decoder = Squares(32, workers=2)
    results(decoder, paths)
    monkeypatch.chdir(tmp_path)  # After the workers have started.
    decoded_here.clear()
    by_workers = results(decoder, sources)
    assert len(decoded_here) == 3  # The two unreadable ones, and the PIL image.
    assert by_workers == results(Squares(32, workers=0), sources)
    assert "damaged" in by_workers[12]


def test_a_few_pictures_start_no_worker_however_often_one_comes(paths, monkeypatch):
    monkeypatch.setattr(squares, "WORTH_STARTING", len(paths))
    before, decoder = set(psutil.Process().children()), Squares(32, workers=2)
    results(decoder, paths)
    for path in paths:
        results(decoder, [path])
    assert set(psutil.Process().children()) <= before
    results(decoder, paths)
    assert set(psutil.Process().children()) - before


def test_the_workers_share_one_budget_and_leave_larger_pictures_to_the_threads(
    paths, at_once, decoded_here, monkeypatch
):
    monkeypatch.setattr(pictures, "PIXELS_AT_ONCE", 2 * 60 * 47)
    decoder = Squares(32, workers=2)
    decoder.is_checked = True
    by_workers = results(decoder, paths)
    assert set(decoded_here) == set(paths[8:])
    assert by_workers == results(Squares(32, workers=0), paths)


def in_workers(monkeypatch, tmp_path, code):
    (tmp_path / "sitecustomize.py").write_text(f"import os\nfrom vqg_models.vision import squares\n{code}")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))


def test_only_the_picture_that_crashes_a_worker_is_an_error(paths, tmp_path, at_once, monkeypatch):
    crash = "squares.decode_square = lambda path, size: os._exit(9) if path.stem == '5' else real(path, size)"
    in_workers(monkeypatch, tmp_path, f"real = squares.decode_square\n{crash}")
    by_workers, expected = results(Squares(32, workers=2), paths), results(Squares(32, workers=0), paths)
    assert "crashed the process" in by_workers.pop(5)
    assert by_workers == expected[:5] + expected[6:]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("os._exit(1)", "could not start"),
        ("squares._decode_in_worker = lambda *_, **__: os._exit(1)", "ended with status"),
        ("real = squares.decode_square\nsquares.decode_square = lambda *given: real(*given) // 2", "pixels differ"),
    ],
)
def test_bad_workers_give_way_to_threads_with_one_line(paths, tmp_path, at_once, monkeypatch, caplog, code, reason):
    in_workers(monkeypatch, tmp_path, code)
    assert results(Squares(32, workers=2), paths) == results(Squares(32, workers=0), paths)
    (line,) = caplog.messages
    assert reason in line


def test_a_decoding_worker_imports_no_pytorch():
    program = "import sys, vqg_models.vision.squares; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
