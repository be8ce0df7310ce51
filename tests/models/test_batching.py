"""The way that a GPU is fed, run on a CPU with a stand-in for its queue."""

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from safetensors.torch import save_file

from vqg_models.vision import backbones, squares
from vqg_models.vision.batching import Batcher
from vqg_models.vision.encoder import Encoder
from vqg_models.vision.squares import Squares

CPU = torch.device("cpu")
PIXELS = [np.full((2, 2, 3), number, np.uint8) for number in range(1, 5)]


def deferred(network, pixels, size):
    """Like a queue, it has done nothing by the time that it returns."""
    return lambda: Batcher(network, CPU, size).start(pixels)()


def sums(batch):
    return [batch.sum((1, 2)).float()]


def firsts(batcher):
    return [int(vector[0]) for (vector,) in batcher.start(PIXELS)()]


@pytest.fixture
def encoder(tmp_path):
    torch.manual_seed(0)
    save_file(timm.create_model("test_resnet").state_dict(), tmp_path / "w.safetensors")
    spec = backbones.describe("test_resnet", "pooled+mean", tmp_path / "w.safetensors")
    return lambda **options: Encoder(spec, tmp_path, tmp_path, batch_size=4, **options)


def test_workers_and_queued_batches_give_the_plain_features_in_order(encoder, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(squares, "WORTH_STARTING", 0)
    paths, random = [tmp_path / f"{number}.jpg" for number in range(15)], np.random.default_rng(0)
    unreadable = [1, 4, 5, 6, 7]  # One batch has nothing else.
    for path in np.delete(paths, unreadable):
        Image.fromarray(random.integers(256, size=(4, 4, 3), dtype=np.uint8)).save(path)
    plain, as_on_cuda, events = encoder(grid=True), encoder(grid=True), []

    def enqueue(*arguments):
        events.append("queued")
        return lambda: events.append("awaited") or deferred(*arguments)()

    as_on_cuda.squares = Squares(plain.spec.size, workers=2)
    as_on_cuda.batcher = Batcher(as_on_cuda.batcher.network, CPU, 4, enqueue)
    results, expected = (list(one.encode(paths, lambda path: path)) for one in (as_on_cuda, plain))
    for place, (result, wanted) in enumerate(zip(results, expected, strict=True)):
        if place in unreadable:
            assert str(result) == str(wanted) == "No such file or directory"
        else:
            torch.testing.assert_close(result[:2], wanted[:2])
    assert events[2:] == ["queued", "queued", "awaited", "awaited"]
    assert as_on_cuda.squares.is_checked
    assert not caplog.records


def test_a_grid_comes_only_when_asked_for_and_changes_no_vector(encoder):
    picture = Image.radial_gradient("L")
    (without,), (with_grid,) = (encoder(grid=grid).encode([picture], lambda one: one) for grid in (False, True))
    assert (without.grid, with_grid.grid.ndim) == (None, 2)
    assert np.array_equal(without.vector, with_grid.vector)


def test_a_cpu_hands_over_each_picture_before_it_encodes_the_next(encoder):
    plain, sizes = encoder(), []
    plain.batcher.network = lambda batch: sizes.append(len(batch)) or sums(batch)
    next(plain.encode([Image.radial_gradient("L")] * 3, lambda one: one))
    assert sizes == [1]


def reversing(network, pixels, size):
    return deferred(network, pixels[::-1], size)


def refusing(*_):
    raise RuntimeError("no pinned memory")


@pytest.mark.parametrize(
    ("enqueue", "is_checked", "reason"),
    [(reversing, False, "differ"), (refusing, False, "no pinned memory"), (refusing, True, "no pinned memory")],
)
def test_a_bad_queue_gives_way_with_one_line(enqueue, is_checked, reason, caplog):
    batcher = Batcher(sums, CPU, 4, enqueue)
    batcher.is_checked = is_checked
    assert firsts(batcher) == firsts(batcher) == [4, 8, 12, 16]
    (line,) = caplog.messages
    assert reason in line


def test_batches_halve_until_they_fit_and_are_still_queued():
    def network(batch):
        if len(batch) > room:
            raise torch.OutOfMemoryError
        return sums(batch)

    def eager(*arguments):
        outputs = network(torch.zeros(arguments[2], 1, 1)) and deferred(*arguments)()
        return lambda: outputs

    batcher = Batcher(network, CPU, 8, eager)
    for room in (8, 4, 1):
        assert (firsts(batcher), batcher.size) == ([4, 8, 12, 16], room)
    assert batcher.enqueue is eager
