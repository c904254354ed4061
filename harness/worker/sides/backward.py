"""The gradient of each of a call's results, taken apart from the others."""

import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction

from rlparity.families import Tensors
from rlparity.families.case import Measurement


class Backward:
    """Runs no hand-written backward pass twice, since it may overwrite what it saved.

    A result that shares one with an earlier result waits for the next forward pass.
    """

    def __init__(self) -> None:
        self.measured: dict[str, Measurement] = {}
        self.is_waiting = False

    def through(self, results: Tensors, leaves: Tensors) -> None:
        left = {name: value for name, value in results.items() if name not in self.measured}
        spent: set[object] = set()
        for name, value in left.items():
            passes = _hand_written(value) if len(left) > 1 else set()
            if spent.isdisjoint(passes):
                spent |= passes
                self.measured[name] = _differentiated(value, leaves)
        self.is_waiting = not left.keys() <= self.measured.keys()


def _hand_written(value: Tensor) -> set[object]:
    seen, nodes = set(), [value.grad_fn]
    while nodes:
        node = nodes.pop()
        if node is not None and node not in seen:
            seen.add(node)
            nodes += [earlier for earlier, _ in node.next_functions]
    return {node for node in seen if isinstance(node, BackwardCFunction)}


def _differentiated(value: Tensor, leaves: Tensors) -> Measurement:
    gradients = {}
    if value.requires_grad and leaves:
        # As a trainer does: `autograd.grad` cannot pass through a reentrant checkpoint.
        value.backward(torch.ones_like(value), retain_graph=True)
        for name, leaf in leaves.items():
            if leaf.grad is not None:
                gradients[name], leaf.grad = leaf.grad.cpu().double(), None
    return Measurement(value.detach().cpu().double(), gradients)
