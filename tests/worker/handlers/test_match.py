"""Matching one target against others, all in this process."""

import pytest
import torch
from in_process import remote, subject_of

from rlparity.api import Claim, Option, Target
from rlparity.worker.handlers.match import Matching


def surrogate(batch, low, high):
    ratio = (batch.logp - batch.old_logp).where(batch.mask, 0).exp()
    advantages = batch.advantages.where(batch.mask, 0)
    return -torch.minimum(ratio * advantages, ratio.clamp(low, high) * advantages)


def tokens(batch):
    return batch.mask.sum().clamp(min=1)


def ours(step, settings):
    total = sum(surrogate(batch, 0.83, 1.31).sum() for batch in step[0])
    return total / sum(batch.mask.sum() for batch in step[0]).clamp(min=1)


def theirs(step, settings):
    """Its bounds are absolute, its value is offset, and it takes a mean of means."""

    def one(batch):
        count = {"tokens": tokens(batch), "rows": len(batch.mask)}[settings["over"]]
        return surrogate(batch, settings["floor"], settings["cap"]).sum() / count

    return {"objective": sum(map(one, step[0])) / len(step[0]) + 1}


OPTIONS = {
    "over": Option("rows", ["tokens"]),
    "floor": Option(0.8, [0.5]),
    "cap": Option(1.2, [2.0]),
    "unused": Option(0.5, [0.1]),
}
CLIPPED = Target(run_step=theirs, claims={"objective": Claim()}, options=OPTIONS)
CLONING = Target(run=lambda batch, _: -batch.logp.where(batch.mask, 0).sum() / tokens(batch))
CENTRED = Target(run=lambda batch, _: batch.rewards - batch.rewards.mean())


def matched(wanted, **candidates):
    subjects = [subject_of(target, f"theirs/{name}") for name, target in candidates.items()]
    wanted = remote(subject_of(wanted, "ours/loss"), settings={})
    return Matching(wanted, "loss", seed=0).among(subjects).match


@pytest.fixture(scope="module")
def found():
    return matched(Target(run_step=ours), centred=CENTRED, cloning=CLONING, clipped=CLIPPED)


def test_settings_under_other_names_and_conventions_are_found(found):
    assert (found.target, found.output) == ("theirs/clipped", "objective")
    assert found.settings == {"over": "tokens", "floor": 0.83, "cap": 1.31}
    assert (found.compared, found.confirmed_on > 30) == ("gradients", True)


def test_what_no_setting_removes_is_named(found):
    split, value = found.differences
    assert "theirs/clipped does not give the whole batch's numbers when it is split" in split
    assert value.startswith("The value differs.")


def test_the_nearest_is_not_called_a_match():
    fixed = Target(run=lambda batch, _: surrogate(batch, 0.8, 1.2).sum() / tokens(batch))
    nearest = matched(Target(run_step=ours), fixed=fixed)
    assert nearest.confirmed_on == 0
    assert "clip_high=0.31" in nearest.differences[0]
    assert "clip_high=0.2," in nearest.differences[1]
    assert nearest.impact.gradient_cosine < 1


@pytest.mark.power
def test_advantages_match_by_value_whether_given_by_row_or_by_token():
    def by_token(batch, settings):
        centred = batch.rewards - batch.rewards.mean()
        return settings["scale"] * centred[:, None].expand(batch.mask.shape)

    repeated = Target(run=by_token, options={"scale": Option(2.0, [1.0])})
    found = matched(CENTRED, cloning=CLONING, repeated=repeated)
    assert (found.compared, found.settings, found.differences) == ("values", {"scale": 1.0}, [])
    assert matched(repeated, centred=CENTRED).confirmed_on == 0
    assert matched(CENTRED, cloning=CLONING) is None
