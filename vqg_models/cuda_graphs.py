"""Records work on a GPU once, to replay it without the cost of launching each kernel from Python."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar

import torch

T = TypeVar("T")

WARM_UP = 3  # cuDNN, cuBLAS and autograd set themselves up on first use, which cannot be recorded.


@cache
def _side_stream(device: int) -> torch.cuda.Stream:
    """One for each GPU, since cuBLAS keeps a workspace for every stream that it has seen."""
    return torch.cuda.Stream(device)


def capture(work: Callable[[], T]) -> Callable[[], T]:
    """A function that repeats `work`, on what its input tensors then hold, into the same output tensors.

    The caller must keep those inputs alive, and change them only in place.
    """
    device = torch.cuda.current_device()
    graph, stream, generator = torch.cuda.CUDAGraph(), _side_stream(device), torch.cuda.default_generators[device]
    untouched = generator.clone_state()
    torch.cuda.synchronize()
    try:
        with torch.cuda.stream(stream):  # This restores the caller's stream, which a failed capture would not.
            for _ in range(WARM_UP):
                work()
            with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                outputs = work()
    except Exception:
        generator.graphsafe_set_state(untouched)  # A failed capture can leave it refusing to draw outside a graph.
        raise
    finally:
        torch.cuda.synchronize()

    def replay() -> T:
        graph.replay()
        return outputs

    return replay
