"""A sound head passes, and what only a head in blocks gets wrong is seen."""

import pytest
import torch
from in_process import check, wrong

from rlparity.adapters.heads import head_target

BLOCK = 16


def head(states, weight, ids, settings, fault=None):
    logits = states @ (weight.detach() if fault == "no gradient on the weight" else weight).T
    if fault == "phantom words":
        logits = torch.nn.functional.pad(logits, (0, -len(weight) % BLOCK))
    elif fault == "last block dropped":
        logits = logits - 50 * (torch.arange(len(weight)) >= BLOCK)
    logp = (logits / settings["temperature"]).log_softmax(1)
    return logp.gather(1, ids[:, None])[:, 0], -(logp.exp() * logp).sum(1)


@pytest.mark.parametrize(
    ("fault", "checks"),
    [
        (None, set()),
        ("phantom words", {"value"}),
        ("last block dropped", {"value"}),
        ("no gradient on the weight", {"twin"}),
    ],
)
def test_a_head_fails_by_its_fault_alone(fault, checks):
    target = head_target(lambda *given: head(*given, fault=fault), BLOCK)
    assert {finding.checks[0] for finding in wrong(check(target, cases=0))} == checks
