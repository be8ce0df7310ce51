"""MDN's mixture modules. Each joins an image embedding g and a second embedding f into s, all [P, H]."""

import torch
from torch import Tensor, nn


class Joint(nn.Module):
    """s = W2 tanh(W1 [g; f])"""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.W1, self.W2 = nn.Linear(2 * hidden, hidden), nn.Linear(hidden, hidden)

    def forward(self, g: Tensor, f: Tensor) -> Tensor:
        return self.W2(self.W1(torch.cat([g, f], 1)).tanh())


class Hadamard(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()

    def forward(self, g: Tensor, f: Tensor) -> Tensor:
        return g * f


class Addition(Hadamard):
    def forward(self, g: Tensor, f: Tensor) -> Tensor:
        return g + f


class Attention(nn.Module):
    """Two hops over a grid g [P, cells, H]. Each adds what it attends to onto the query, which starts as f."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.W_g = nn.ModuleList(nn.Linear(hidden, hidden, bias=False) for _ in range(2))
        self.W_f = nn.ModuleList(nn.Linear(hidden, hidden) for _ in range(2))
        self.W_p = nn.ModuleList(nn.Linear(hidden, 1, bias=False) for _ in range(2))

    def forward(self, g: Tensor, f: Tensor) -> Tensor:
        for W_g, W_f, W_p in zip(self.W_g, self.W_f, self.W_p, strict=True):
            p = W_p((W_g(g) + W_f(f)[:, None]).tanh()).softmax(1)
            f = f + (p * g).sum(1)
        return f


MIXTURES = {"joint": Joint, "hadamard": Hadamard, "addition": Addition, "attention": Attention}
