"""The three layers that training spends its time in, done faster on the CPU. Elsewhere PyTorch's own are used.

Each gives PyTorch's result. Products are in bfloat16 under autocast, and everything else stays in fp32.
"""

from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import PackedSequence

from vqg_models.linear import Linear

ROWS = 64  # oneDNN compiles a kernel for each shape, so token counts are rounded up to this.


def _product_type() -> torch.dtype:
    return torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32


def _rounded(rows: Tensor, dtype: torch.dtype) -> Tensor:
    return functional.pad(rows.to(dtype), (0, 0, 0, -len(rows) % ROWS))


class _PackedLSTM(torch.autograd.Function):
    """PyTorch's packed LSTM makes a weight gradient at every step. This makes one, from all steps at once."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, W_ih: Tensor, W_hh: Tensor, bias: Tensor, sizes: list[int], dtype: torch.dtype
    ) -> Tensor:
        count, H = len(x), W_hh.shape[1]
        x, W_ih, W_hh = _rounded(x, dtype), W_ih.to(dtype), W_hh.to(dtype)
        gates = Linear(W_ih, bias.to(dtype))(x).float()
        recurrent = Linear(W_hh)
        c, tanh_c, h, c_before = torch.zeros(4, len(x), H).unbind()
        h_before = torch.zeros(len(x), H, dtype=dtype)
        steps = [slice(end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True)]
        for step, (now, size) in enumerate(zip(steps, sizes, strict=True)):
            if step:
                before = steps[step - 1]
                h_before[now] = h[before][:size]
                c_before[now] = c[before][:size]
                gates[now] += recurrent(h_before[now])
            i, f, g, o = gates[now].chunk(4, 1)
            gates[now, : 2 * H].sigmoid_()  # i and f
            o.sigmoid_()
            g.copy_(g.contiguous().tanh_())
            torch.addcmul(f * c_before[now], i, g, out=c[now])
            torch.mul(o, torch.tanh(c[now], out=tanh_c[now]), out=h[now])
        ctx.saved = (x, W_ih, W_hh, gates, tanh_c, c_before, h_before, steps)
        return h[:count]

    @staticmethod
    def backward(ctx: Any, d_output: Tensor) -> tuple[Tensor | None, ...]:
        x, W_ih, W_hh, gates, tanh_c, c_before, h_before, steps = ctx.saved
        ctx.saved = None
        through_sigmoid, through_tanh = torch.ops.aten.sigmoid_backward, torch.ops.aten.tanh_backward
        recurrent = Linear(W_hh.T)
        d_gates = torch.zeros_like(gates, dtype=x.dtype)
        d_h = d_output.float().clone()
        d_c_after = d_h[:0]
        for step in reversed(range(len(steps))):
            now = steps[step]
            (i, f, g, o), (d_i, d_f, d_g, d_o) = gates[now].chunk(4, 1), d_gates[now].chunk(4, 1)
            d_c = through_tanh(d_h[now] * o, tanh_c[now])
            d_c[: len(d_c_after)] += d_c_after
            d_i.copy_(through_sigmoid(d_c * g, i))
            d_f.copy_(through_sigmoid(d_c * c_before[now], f))
            d_g.copy_(through_tanh(d_c * i, g))
            d_o.copy_(through_sigmoid(d_h[now] * tanh_c[now], o))
            if step:
                d_c_after = d_c.mul_(f)
                d_h_before = d_h[steps[step - 1]]
                d_h_before[: len(d_c)] += recurrent(d_gates[now])
        d_x = Linear(W_ih.T)(d_gates)[: len(d_h)]
        return d_x, d_gates.T @ x, d_gates.T @ h_before, d_gates.sum(0), None, None


def lstm(layers: nn.LSTM, inputs: PackedSequence) -> tuple[Tensor, Tensor]:
    """From a zero state: the top layer's packed outputs [tokens, H], and each sequence's last one [B, H]."""
    if not (inputs.data.is_cpu and torch.is_grad_enabled()):
        outputs, (last, _) = layers(inputs)
        return outputs.data, last[-1]
    x, sizes, dtype = inputs.data, inputs.batch_sizes, _product_type()
    with torch.autocast("cpu", enabled=False):
        for W_ih, W_hh, b_ih, b_hh in layers.all_weights:
            x = _PackedLSTM.apply(x, W_ih, W_hh, b_ih + b_hh, sizes.tolist(), dtype)
    row = torch.arange(int(sizes[0])) if inputs.unsorted_indices is None else inputs.unsorted_indices
    step_starts, lengths = sizes.cumsum(0) - sizes, (sizes > row[:, None]).sum(1)
    return x, x.index_select(0, step_starts[lengths - 1] + row)


class _CrossEntropy(torch.autograd.Function):
    """Turns the logits into their gradient in place, a block at a time, so that they never leave the cache in fp32."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, dtype: torch.dtype) -> Tensor:
        hidden, weight = _rounded(hidden, dtype), weight.to(dtype)
        logits = torch.addmm(bias.to(dtype), hidden, weight.T)
        logits[len(targets) :] = 0
        loss = torch.zeros(())
        for block, wanted in zip(logits[: len(targets)].split(ROWS), targets[:, None].split(ROWS), strict=True):
            probabilities = block.softmax(1, dtype=torch.float32)
            right = probabilities.gather(1, wanted)
            loss -= right.clamp(min=1e-38).log().sum()
            block.copy_(probabilities.scatter_(1, wanted, right - 1))
        ctx.saved = (hidden, weight, logits, len(targets))
        return loss

    @staticmethod
    def backward(ctx: Any, scale: Tensor) -> tuple[Tensor | None, ...]:
        hidden, weight, d_logits, count = ctx.saved
        ctx.saved = None
        d_bias = torch.ones(1, len(hidden), dtype=hidden.dtype) @ d_logits
        return (
            (d_logits @ weight)[:count].float() * scale,
            d_logits.T @ (hidden * scale),
            d_bias[0].float() * scale,
            None,
            None,
        )


def cross_entropy(output: nn.Linear, hidden: Tensor, targets: Tensor) -> Tensor:
    """The summed cross-entropy of `output(hidden)`."""
    if not (hidden.is_cpu and torch.is_grad_enabled()):
        size = 512 if hidden.is_cpu else len(hidden)
        blocks = zip(hidden.split(size), targets.split(size), strict=True)
        return torch.stack(
            [functional.cross_entropy(output(rows), wanted, reduction="sum") for rows, wanted in blocks]
        ).sum()
    dtype = _product_type()
    with torch.autocast("cpu", enabled=False):
        return _CrossEntropy.apply(hidden, output.weight, output.bias, targets, dtype)


class Dropout(nn.Dropout):
    """Spends 16 random bits on each unit. PyTorch's generator is serial, and its dropout spends 32 or more."""

    def forward(self, inputs: Tensor) -> Tensor:
        if not (self.training and self.p and inputs.is_cpu):
            return super().forward(inputs)
        bits = torch.empty(inputs.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
        kept = bits[: inputs.numel()].view(inputs.shape) >= round(self.p * 65535) - 32768
        return inputs * kept.view(torch.uint8).to(inputs.dtype).div_(1 - self.p)
