"""The fast CPU layers give what PyTorch's own give."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils.rnn import pack_sequence

from vqg_models.generators.recurrent.networks import kernels
from vqg_models.linear import Linear, Shortlist


def gradients(loss, tensors):
    return torch.autograd.grad(loss, tensors)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=7), st.integers(1, 2))
def test_lstm_matches_pytorch_in_value_and_gradient(lengths, layers):
    torch.manual_seed(0)
    lstm = nn.LSTM(6, 6, num_layers=layers)
    inputs = [torch.randn(length, 6, requires_grad=True) for length in lengths]
    results = []
    for fast in (True, False):
        packed = pack_sequence(inputs, enforce_sorted=False)
        if fast:
            outputs, last = kernels.lstm(lstm, packed)
        else:
            sequence, (states, _) = lstm(packed)
            outputs, last = sequence.data, states[-1]
        loss = outputs.sin().sum() + (last * torch.arange(len(last))[:, None]).sum()
        results.append([outputs, last, *gradients(loss, [*inputs, *lstm.parameters()])])
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


@given(st.integers(1, 150))
def test_cross_entropy_matches_pytorch_in_value_and_gradient(count):
    torch.manual_seed(count)
    output, hidden, targets = nn.Linear(8, 37), torch.randn(count, 8, requires_grad=True), torch.randint(37, (count,))
    losses = (
        kernels.cross_entropy(output, hidden, targets),
        nn.functional.cross_entropy(output(hidden), targets, reduction="sum"),
    )
    results = [[loss, *gradients(loss * 0.3, [hidden, *output.parameters()])] for loss in losses]
    torch.testing.assert_close(*results, atol=1e-4, rtol=1e-4)


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropout = kernels.Dropout(0.3)
    result = dropout(torch.ones(301, 333))
    assert (result == 0).float().mean().item() == pytest.approx(0.3, abs=0.01)
    assert result.mean().item() == pytest.approx(1, abs=0.02)
    assert dropout.eval()(torch.ones(5)).tolist() == [1] * 5


@pytest.mark.parametrize(("inputs", "outputs"), [(20, 2048), (384, 1536), (512, 5001), (4096, 256)])
def test_a_row_is_multiplied_the_same_in_any_batch(inputs, outputs):
    torch.manual_seed(0)
    linear, rows = Linear(torch.randn(outputs, inputs), torch.randn(outputs)), torch.randn(700, inputs)
    whole = linear(rows)
    for size in (1, 2, 17, 100, 513):
        assert torch.equal(linear(rows[3 : 3 + size]), whole[3 : 3 + size])


def test_the_shortlist_finds_the_exact_best_word():
    torch.manual_seed(0)
    weight, bias, rows = torch.randn(3001, 64) / 8, torch.randn(3001), torch.rand(500, 64) * 2 - 1
    if not Shortlist.suits(weight):
        pytest.skip("this build of PyTorch lacks oneDNN or MKL")
    exact = (rows @ weight.T + bias).topk(2).indices
    assert torch.equal(Shortlist(weight, bias)(rows), exact[:, 0])
    assert Shortlist(weight, bias)(rows[:1], barred=exact[0, 0].item()) == exact[0, 1]
