"""Two results of one kernel, whose backward pass overwrites what it saved."""

from functools import partial

import pytest
import torch
from in_process import check, outcomes, wrong

from rlparity.adapters.slopes import by_finite_differences
from rlparity.api import Claim, Domain, Target
from rlparity.references import KL

SMALL = Domain(max_rows=8, max_width=12, empty_rows=False)


class FusedDifference(torch.autograd.Function):
    @staticmethod
    def forward(ctx, logp, ref_logp, refuses):
        ctx.slope, ctx.refuses, ctx.is_spent = torch.ones_like(logp), refuses, False
        return logp - ref_logp

    @staticmethod
    def backward(ctx, gradient):
        if ctx.refuses and ctx.is_spent:
            raise RuntimeError("does not support a second backward")
        ctx.is_spent = True
        return ctx.slope.mul_(gradient).clone(), None, None


def mean_and_sum(batch, settings, refuses, factor):
    terms = FusedDifference.apply(batch.logp, batch.ref_logp.detach(), refuses)[batch.mask]
    total = terms.sum()
    return {"mean": terms.mean(), "sum": total.detach() + factor * (total - total.detach())}


@pytest.mark.parametrize("refuses", [False, True], ids=["silently", "with an error"])
@pytest.mark.parametrize(("factor", "faulty"), [(1, set()), (2, {"sum"})])
def test_each_result_is_judged_by_its_own_gradient(refuses, factor, faulty):
    run = partial(mean_and_sum, refuses=refuses, factor=factor)
    claims = {
        name: Claim(KL(estimator="k1", aggregation=f"token_{name}"), "its name")
        for name in ("mean", "sum")
    }
    twins = [by_finite_differences(run, "logp")]
    checked = check(Target(run=run, claims=claims, domain=SMALL, twins=twins))
    assert {each.output for each in wrong(checked)} == faulty
    ends = outcomes(checked)
    assert (ends["runs"], ends["value"]) == ("pass", "pass")
    assert ends["gradient"] == ends["twin"] == ("fail" if faulty else "pass")
