"""The way that a GPU is fed, run on a CPU."""

import multiprocessing
import os

import numpy as np
import psutil
import pytest
import timm
import torch
from driving import all_ended, wait_until
from PIL import Image
from safetensors.torch import save_file

from vqg_models.vision import backbones, pictures
from vqg_models.vision.encoder import Encoder
from vqg_models.vision.pictures import PictureError
from vqg_models.vision.squares import DecodingProcesses, Square


@pytest.fixture
def encoder(tmp_path):
    torch.manual_seed(0)
    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "w.safetensors")
    spec = backbones.describe("test_resnet", "pooled+mean", tmp_path / "w.safetensors")
    return lambda **options: Encoder(spec, tmp_path, tmp_path, batch_size=4, **options)


@pytest.fixture
def paths(tmp_path):
    """Each is 60 pixels wide, and one row higher than the last, from 40."""
    paths, random = [tmp_path / f"{number}.jpg" for number in range(12)], np.random.default_rng(0)
    for number, path in enumerate(paths):
        Image.fromarray(random.integers(256, size=(40 + number, 60, 3), dtype=np.uint8)).save(path)
    return paths


def encoded(encoder, sources):
    return list(encoder.encode(sources, lambda same: same))


def sums(batch):
    return [batch.float().mean((1, 2))]


def test_processes_and_batches_give_the_plain_features_and_errors_in_order(encoder, paths, tmp_path):
    missing = [tmp_path / "missing.jpg"] * 4  # One batch has nothing else.
    odd = [paths[0].read_bytes(), paths[0].read_bytes()[:700], Image.new("RGB", (9, 9), "red")]
    sources = [*paths[:4], *missing, *odd, *paths[4:]]
    plain, as_on_cuda = encoder(grid=True), encoder(grid=True)
    as_on_cuda.batch_size = 4
    as_on_cuda.decode_in_processes()
    next(as_on_cuda.encode(paths[::-1], lambda same: same))  # A stream that was given up leaves nothing behind.
    results = encoded(as_on_cuda, sources)
    assert [place for place, one in enumerate(results) if isinstance(one, PictureError)] == [4, 5, 6, 7, 9]
    for result, wanted in zip(results, encoded(plain, sources), strict=True):
        if isinstance(wanted, PictureError):
            assert str(result) == str(wanted)
        else:
            torch.testing.assert_close(result, wanted)


def test_processes_divide_one_budget_and_leave_larger_pictures_to_the_parent(encoder, paths, monkeypatch):
    monkeypatch.setattr(pictures, "PIXELS_AT_ONCE", 2 * 60 * 47)
    as_on_cuda = encoder()
    as_on_cuda.processes = DecodingProcesses(as_on_cuda.spec.size, 2)
    assert [one for one in as_on_cuda.processes.decode(paths) if not isinstance(one, Square)] == paths[8:]
    torch.testing.assert_close(encoded(as_on_cuda, paths), encoded(encoder(), paths), rtol=0, atol=0)


def test_processes_serve_every_shard_and_end_with_their_encoder(encoder, paths):
    as_on_cuda, others = encoder(), set(psutil.Process().children())
    random_state = torch.get_rng_state()
    as_on_cuda.decode_in_processes()
    encoded(as_on_cuda, paths[:2])
    started = set(psutil.Process().children()) - others
    encoded(as_on_cuda, paths[2:4])
    assert started and set(psutil.Process().children()) - others == started
    assert torch.equal(torch.get_rng_state(), random_state)
    del as_on_cuda
    wait_until(lambda: all_ended(started), 20)


def test_a_daemon_such_as_a_dask_worker_decodes_in_threads(encoder, paths):
    as_on_cuda = encoder()
    as_on_cuda.network = sums

    def work():
        as_on_cuda.decode_in_processes()
        os._exit(len(encoded(as_on_cuda, paths)))

    daemon = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    daemon.start()
    daemon.join(60)
    assert daemon.exitcode == len(paths)


def test_a_grid_comes_only_when_asked_for_and_changes_no_vector(encoder):
    (without,), (with_grid,) = (encoded(encoder(grid=grid), [Image.radial_gradient("L")]) for grid in (False, True))
    assert (without.grid, with_grid.grid.ndim) == (None, 2)
    assert np.array_equal(without.vector, with_grid.vector)


def test_a_cpu_hands_over_each_picture_before_it_encodes_the_next(encoder):
    plain, sizes = encoder(), []
    plain.network = lambda batch: sizes.append(len(batch)) or sums(batch)
    next(plain.encode([Image.radial_gradient("L")] * 3, lambda one: one))
    assert sizes == [1]


def test_batches_halve_until_they_fit_and_keep_one_shape(encoder):
    sizes = []

    def network(batch):
        if len(batch) > 2:
            raise torch.OutOfMemoryError
        sizes.append(len(batch))
        return sums(batch)

    as_on_cuda = encoder()
    as_on_cuda.network, as_on_cuda.batch_size = network, 8
    results = encoded(as_on_cuda, [Image.new("L", (4, 4), level) for level in range(5)])
    assert ([one.vector[0] for one in results], sizes) == ([0, 1, 2, 3, 4], [2, 2, 2])
