"""A hand-written backward pass beside the slopes of its own forward pass, with no reference."""

from functools import partial

import pytest
import torch
from in_process import check, wrong

from rlparity.adapters.slopes import by_finite_differences
from rlparity.api import Domain, Target, with_gradients


def clipped(batch, settings, backward):
    logp = batch.logp.detach().requires_grad_()
    ratio = (logp - batch.old_logp.detach()).exp()
    terms = torch.minimum(*(r * batch.advantages.detach() for r in (ratio, ratio.clamp(0.8, 1.2))))
    loss = -terms.where(batch.mask, 0).sum() / batch.mask.sum().clamp(min=1)
    return {
        "loss": with_gradients(loss, [(batch.logp, backward(*torch.autograd.grad(loss, logp)))])
    }


@pytest.mark.parametrize(
    ("backward", "fails"),
    [
        (lambda g: g, False),
        (lambda g: 1.1 * g, True),
        (lambda g: g.clamp(max=0), True),
    ],
    ids=["sound, with kinks", "a tenth too large", "one sign missing"],
)
def test_only_a_backward_pass_that_is_not_the_forwards_gradient_fails(backward, fails):
    run = partial(clipped, backward=backward)
    domain = Domain(max_rows=8, max_width=12, dtype="float32")
    target = Target(run=run, domain=domain, twins=[by_finite_differences(run, "logp")])
    assert [each.checks for each in wrong(check(target, cases=40))] == [["twin"]] * fails
