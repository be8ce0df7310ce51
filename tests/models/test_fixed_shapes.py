"""The step that CUDA captures, run on a CPU with a stand-in for the capture."""

import warnings

import pytest
import torch
from tiny import PHOTOGRAPHS, tiny_model, tiny_photographs
from torch._subclasses.fake_tensor import FakeTensorMode

from vqg_models.generators.recurrent.batches import MAX_WORDS, Sentences
from vqg_models.generators.recurrent.networks.decoder import Decoder
from vqg_models.generators.recurrent.training.examples import Photographs
from vqg_models.generators.recurrent.training.fixed_shapes import CapturedGradients, Inputs
from vqg_models.generators.recurrent.training.gradients import Gradients
from vqg_models.generators.recurrent.training.loop import Trainer
from vqg_models.vocabulary import SPECIALS, START

CPU = torch.device("cpu")
NETWORKS = ["vae", "best", "grnn"]


def like_a_graph(work):
    """Each replay writes into the tensors that the capture returned, and sets no parameter's gradient."""
    outputs = work()

    def replay():
        fresh = work()
        for kept, new in zip([outputs.loss, *outputs.gradients], [fresh.loss, *fresh.gradients], strict=True):
            kept.copy_(new)
            new.fill_(torch.nan)
        return outputs

    return replay


def stale(work):
    outputs = work()
    return lambda: outputs


def refusing(work):
    work()
    raise RuntimeError("operation not permitted when stream is capturing\nand some advice")


def breaking_later(work):
    replay, allowed = like_a_graph(work), iter(range(2))  # Enough for the check.

    def failing():
        next(allowed)
        return replay()

    return failing


def sentences():
    """Of one word up to the most allowed, and so many that an epoch's last batch is short."""
    random = torch.Generator().manual_seed(0)
    lengths = [MAX_WORDS + 3, 14, 18, *(1 + row % 9 for row in range(40))]
    encoded = [torch.randint(len(SPECIALS), 20, (length,), generator=random).tolist() for length in lengths]
    return Sentences.of(encoded, [START] * len(encoded), torch.arange(len(encoded)) % PHOTOGRAPHS)


def fit(name, capture=None, device=CPU, checkpoint=None, **changes):
    settings = {"epochs": 3, "batch_size": 8, "patience": 9, "dropout": 0.0, "precision": "fp32"}
    if name == "vae":
        settings |= {"kl_warmup": 1.5, "free_bits": 0.1}
    model = tiny_model(name, **settings | changes)
    trainer = Trainer(model.network, model.recipe, Photographs(tiny_photographs(name).vectors), 0, device)
    if capture:
        trainer.gradients = CapturedGradients(trainer.gradients, model.recipe.batch_size, capture)
    history = trainer.fit(sentences(), sentences(), checkpoint, lambda *_: None)
    return trainer, [[epoch["train_loss"], epoch["val_loss"]] for epoch in history]


@pytest.mark.parametrize("name", NETWORKS)
def test_fixed_shapes_give_the_plain_losses_and_weights(name, caplog):
    (plain, expected), (fixed, losses) = fit(name), fit(name, like_a_graph)
    assert len(fixed.gradients.captured) >= 3
    assert not caplog.records
    torch.testing.assert_close(losses, expected, rtol=1e-5, atol=0)
    torch.testing.assert_close(fixed.network.state_dict(), plain.network.state_dict(), rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", NETWORKS)
def test_dropout_and_mixed_precision_pass_the_check_and_resume_exactly(name, tmp_path):
    options = {"dropout": 0.3, "precision": "auto"}
    trainer, unbroken = fit(name, like_a_graph, **options)
    assert not trainer.gradients.has_failed
    fit(name, like_a_graph, checkpoint=tmp_path / "checkpoint", epochs=2, **options)
    assert fit(name, like_a_graph, checkpoint=tmp_path / "checkpoint", **options)[1] == unbroken


@pytest.mark.parametrize("name", NETWORKS)
def test_the_fixed_step_reads_no_value_and_has_no_shape_that_depends_on_one(name):
    """Either would make the host wait for the GPU. Fake tensors have no values, and raise on both."""
    network = tiny_model(name, **({"kl_warmup": 2} if name == "vae" else {})).network
    with FakeTensorMode(allow_non_fake_inputs=True), torch.no_grad():
        inputs = Inputs(8, 12, CPU)
        batch = inputs.batch(Photographs({"image": torch.zeros(PHOTOGRAPHS, 10).half()}))
        losses = network(batch, inputs.epochs_done)
        assert (losses.likelihood / batch.tokens + losses.penalty).shape == ()


@pytest.mark.parametrize(
    ("capture", "reason"),
    [(stale, "a replayed and an ordinary step differ"), (refusing, "not permitted"), (breaking_later, "StopIteration")],
)
def test_a_bad_capture_gives_way_to_the_plain_step_with_one_line(capture, reason, caplog):
    assert fit("vae", capture, dropout=0.3)[1] == fit("vae", dropout=0.3)[1]
    (line,) = caplog.messages
    assert reason in line
    assert "\n" not in line


def test_padding_that_changed_only_the_gradients_would_be_caught(monkeypatch, caplog):
    def steeper(*arguments):
        loss = padded(*arguments)
        return loss + 0.2 * (loss - loss.detach())

    padded = Decoder._padded
    monkeypatch.setattr(Decoder, "_padded", steeper)
    assert fit("best", like_a_graph)[1] == fit("best")[1]
    (line,) = caplog.messages
    assert "padded and packed sentences differ" in line


def test_a_cpu_takes_the_plain_step():
    assert type(fit("vae", epochs=2)[0].gradients) is Gradients


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", NETWORKS)
def test_cuda_keeps_its_graphs_and_prints_no_warning(name):
    with warnings.catch_warnings(action="error"):
        trainer, _ = fit(name, device=torch.device("cuda"), dropout=0.3, precision="auto")
    assert len(trainer.gradients.captured) >= 3
