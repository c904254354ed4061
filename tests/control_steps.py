"""Steps for the references of control losses, small enough to work out on paper."""

import math

import torch

from rlparity.families import Domain, Draw
from rlparity.families.transitions import TRANSITIONS
from rlparity.model.recipe import Recipe
from rlparity.references import Tokens

MEAN = {"aggregation": "token_mean"}
LOG_DENSITY_AT_MEAN = -math.log(2 * math.pi) / 2

# One step from s = 1 to s′ = 2, in one dimension.
STEP = {
    "observation": [[1.0]],
    "next_observation": [[2.0]],
    "action": [[0.5]],
    "choice": [1],
    "reward": [1.0],
    "terminated": [False],
    "truncated": [False],
    "noise": [[1.0]],
    "next_noise": [[-2.0]],
    "actor": [[1.5], [0.0]],  # N(1.5·s, 1)
    "controller": [[math.atanh(0.8)]],  # μ(1) = 0.8
    "target_controller": [[math.atanh(0.6) / 2]],  # μ̄(2) = 0.6
    "chooser": [[0.0], [math.log(3)]],  # (1/4, 3/4) at s, (1/10, 9/10) at s′
    "critic": [[2.0]],  # V = 2s
    "q": [[[1.0, 2.0]], [[3.0, -2.0]]],  # s + 2a and 3s − 2a: both 2 on the step
    "target_q": [[[1.0, 1.0]], [[2.0, 0.0]]],  # s + a and 2s
    "action_q": [[[2.0], [1.0]], [[0.0], [3.0]]],
    "target_action_q": [[[1.0], [3.0]], [[2.0], [2.0]]],
    "log_alpha": math.log(0.5),
}


def tensors_of(fields):
    tensors = {name: torch.tensor(x) for name, x in fields.items()}
    return {
        name: torch.tensor(fields[name], dtype=torch.float64) if t.is_floating_point() else t
        for name, t in tensors.items()
    }


def evaluate(reference, tensors):
    """On one row, whose length is that of the observations."""
    row = torch.zeros(len(tensors["observation"]), dtype=torch.long)
    return reference(Tokens(tensors, row, 1)).value


def value(reference, **changes):
    return evaluate(reference, tensors_of(STEP | changes)).tolist()


def gradient(reference, of, **changes):
    return _gradient(reference, tensors_of(STEP | changes), of).flatten().tolist()


def _gradient(reference, tensors, of):
    leaf = tensors[of].clone().requires_grad_()
    total = evaluate(reference, tensors | {of: leaf}) + 0 * leaf.sum()
    return torch.autograd.grad(total, leaf)[0]


def assert_trains_only(reference, *names, family=TRANSITIONS):
    """On drawn steps, these weights get their finite differences and all others no gradient."""
    draw = Draw(Recipe(rows=1, width=12, seed=1), Domain())
    drawn = family.fill(draw, torch.ones(draw.slots, dtype=torch.bool))
    tensors = {k: t[0] if family.axis(k) == "slot" else t for k, t in drawn.items()}
    trained = [spec.name for spec in family.fields if spec.role == "trained"]
    assert {name for name in trained if _gradient(reference, tensors, name).any()} == set(names)
    for name in names:
        leaf = tensors[name].clone().requires_grad_()
        assert torch.autograd.gradcheck(
            lambda weight, name=name: evaluate(reference, tensors | {name: weight}), leaf
        )
