"""A device that is not there, is left by a target, or is lost."""

from dataclasses import replace

import pytest
import torch
from in_process import check, outcomes, subject_of

import rlparity
from rlparity.model.recipe import Recipe
from rlparity.model.requests import Release, UpstreamSource
from rlparity.worker.rule.trial import Examiner
from rlparity.worker.sides.side import AdapterError
from rlparity.worker.targets.devices import run_on


@pytest.mark.parametrize("device", ["cuda:99", "meta", "nonsense"])
def test_a_missing_device_is_an_error_and_the_target_is_never_called(device):
    calls = []
    checked = check(rlparity.target()(lambda b: calls.append(b)), cases=0, device=device)
    assert (set(outcomes(checked).values()), calls) == ({"error"}, [])
    assert f"the device {device} is not available" in checked.results[0].reason


@pytest.mark.parametrize(
    ("loss", "words"),
    [
        (lambda b: torch.zeros((), device="cpu"), "gives loss on cpu"),
        (lambda b: (b.logp * torch.ones(b.mask.shape, device="cpu")).sum(), "does not run on meta"),
    ],
)
def test_an_upstream_that_leaves_the_device_is_an_error_and_no_finding(loss, words):
    release = Release(name="some", version="1", number=(1,))
    source = UpstreamSource(release=release, adapter="", packages=["torch", __name__.split(".")[0]])
    subject = replace(subject_of(rlparity.target()(loss)), source=source)
    trial = Examiner(subject, "meta").trial(Recipe(), {})
    with pytest.raises(AdapterError, match=words):
        _ = trial.base


def test_what_a_target_makes_without_naming_a_device_is_on_the_chosen_one():
    subject = subject_of(rlparity.target()(lambda b: b.logp.sum()))
    assert run_on("meta", subject, lambda: torch.ones(())).device.type == "meta"


def test_a_call_that_spoils_the_device_is_an_error_and_no_finding(monkeypatch):
    def spoilt(*_, **__):
        raise RuntimeError("CUDA error: device-side assert triggered\nAdvice follows.")

    def loss(batch):
        if len(batch.mask) > 1:
            monkeypatch.setattr(torch, "zeros", spoilt)
            spoilt()
        return batch.logp.where(batch.mask, 0).sum()

    checked = check(rlparity.target()(loss), cases=0)
    assert (set(outcomes(checked).values()), checked.findings) == ({"error"}, [])
    assert "left cpu unusable: CUDA error: device-side assert" in checked.results[0].reason
