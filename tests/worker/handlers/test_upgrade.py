"""Two versions of one target, both in this process."""

from dataclasses import replace

import pytest
import torch
from in_process import capped, remote, subject_of

import rlparity
from rlparity.api import Claim, Option, Target, Twin
from rlparity.host.batches.staging import staged
from rlparity.model.requests import Plan
from rlparity.references import BehaviourCloning
from rlparity.worker import wire
from rlparity.worker.handlers.upgrade import compare

CLAIMED = {"loss": Claim(BehaviourCloning(aggregation="token_mean"))}


def total(batch):
    return -batch.logp.where(batch.mask, 0).sum()


def tokens(batch):
    return batch.mask.sum().clamp(min=1)


def mean(batch, settings):
    return total(batch) / tokens(batch)


def padded(batch, settings):
    return total(batch) / batch.mask.numel()


def by_mode(batch, settings):
    return total(batch) / {"tokens": tokens(batch), "rows": len(batch.mask)}[settings["mode"]]


def mode(default):
    return {"mode": Option(default, ["tokens", "rows"])}


def compared(old, new, **plan):
    return compare(remote(subject_of(old)), subject_of(new), Plan(seed=0, recipes=[], **plan))


def test_other_rounding_is_no_change():
    def in_float32(batch, settings):
        return (-batch.logp.float() / tokens(batch)).where(batch.mask, 0).flip(1).sum()

    found = compared(Target(run=mean), Target(run=in_float32))
    assert (found.changes, found.comparison.outputs) == ([], ["loss"])
    assert found.comparison.cases > 20


@pytest.mark.parametrize(
    ("old", "new", "claims", "kind"),
    [(padded, mean, CLAIMED, "fixed"), (mean, padded, CLAIMED, "regressed")],
)
def test_a_change_is_judged_by_the_checks(old, new, claims, kind):
    (change,) = compared(Target(run=old, claims=claims), Target(run=new, claims=claims)).changes
    assert (change.kind, change.witness.tokens, change.witness.width) == (kind, 1, 2)
    assert "padding" in change.checks


def test_a_result_that_is_no_longer_finite_in_its_masked_slots_has_regressed():
    def filled_with(filler):
        return Target(run=lambda batch, _: batch.advantages.where(batch.mask, filler))

    assert compared(filled_with(0.0), filled_with(1.0)).changes == []
    (change,) = compared(filled_with(0.0), filled_with(torch.nan)).changes
    assert (change.kind, change.checks) == ("regressed", ["filler"])
    assert "nan" in change.witness.exhibits[1].observed.value[0]


def test_a_twin_is_not_run_under_settings_that_it_does_not_take():
    given = set()

    def loop(batch, settings):
        given.add(settings["mode"])
        return mean(batch, settings)

    twin = Twin("the loop", loop, when=lambda s: s["mode"] == "tokens", own_code=True)
    target = Target(run=by_mode, options=mode("tokens"), twins=[twin])
    assert (compared(target, target).changes, given) == ([], {"tokens"})


def test_a_change_in_code_that_only_a_twin_runs_is_seen():
    def with_route(run):
        return Target(run=mean, twins=[Twin("the loop", run, own_code=True)])

    (change,) = compared(with_route(mean), with_route(padded)).changes
    assert (change.kind, change.checks) == ("regressed", ["twin"])
    assert "through the loop" in change.summary


def test_a_change_of_the_gradient_alone_is_seen_with_no_reference():
    def doubled(batch, settings):
        return 2 * mean(batch, settings) - mean(batch, settings).detach()

    (change,) = compared(Target(run=mean), Target(run=doubled)).changes
    assert (change.kind, change.witness.aspect) == ("changed", "gradient")
    assert change.impact.value_after == pytest.approx(change.impact.value_before)
    assert change.impact.gradient_norm_ratio == pytest.approx(2)
    assert change.impact.gradient_cosine == pytest.approx(1)


def test_a_fix_does_not_hide_a_regression_in_the_same_output():
    def no_gradient(batch, settings):
        return mean(batch, settings).detach() + 0 * total(batch)

    found = compared(Target(run=padded, claims=CLAIMED), Target(run=no_gradient, claims=CLAIMED))
    regressions = [each.checks for each in found.changes if each.kind == "regressed"]
    assert regressions == [["gradient"]]


def test_a_changed_default_is_one_change_and_a_profile_that_sets_it_is_spared():
    old, new = (Target(run=by_mode, options=mode(each)) for each in ("tokens", "rows"))
    (change,) = compared(old, new).changes
    assert (change.kind, change.restored_by) == ("default", {"mode": "tokens"})
    assert [each.in_profile for each in compared(old, new, profile={}).changes] == [True]
    spared = compared(old, new, profile={"mode": "tokens"})
    assert [each.in_profile for each in spared.changes] == [False]


def test_a_setting_on_one_side_only_is_named_and_may_restore_the_old_numbers():
    found = compared(Target(run=mean), Target(run=by_mode, options=mode("rows")))
    assert [each.restored_by for each in found.changes] == [{"mode": "tokens"}]
    assert "has the setting mode" in found.comparison.not_compared[0]


def test_two_versions_that_always_raise_were_not_compared():
    broken = Target(run=lambda batch, settings: 1 / 0)
    comparison = compared(broken, broken).comparison
    assert comparison.cases == 0
    assert "ZeroDivisionError" in comparison.not_compared[0]


@pytest.fixture
def saved(tmp_path):
    """Three tokens in eight slots; and a batch with no log-probs of the policy."""
    mask = torch.tensor([[1, 1, 0, 0], [1, 0, 0, 0]]).bool()
    paths = [
        rlparity.save_batch(tmp_path / "step.npz", mask=mask, logp=torch.full((2, 4), -77.0)),
        rlparity.save_batch(tmp_path / "scores.npz", mask=mask, advantages=torch.ones(2, 4)),
    ]
    with staged(paths) as batches:
        yield batches.folders


def test_an_impact_is_measured_on_the_users_batch(saved):
    found = compared(Target(run=padded), Target(run=mean), batches=saved)
    impact = found.changes[0].impact
    assert impact.on == "your batch step.npz"
    assert (impact.value_before, impact.value_after) == pytest.approx((77 * 3 / 8, 77))
    assert impact.gradient_norm_ratio == pytest.approx(8 / 3)
    assert found.comparison.not_compared == ["scores.npz: the batch lacks logp"]


def test_a_change_that_only_the_users_batch_reaches_is_found(saved):
    def capped(batch, settings):
        return -batch.logp.where(batch.mask & ((batch.logp + 77).abs() > 0.1), 0).sum() / tokens(
            batch
        )

    old = Target(run=mean)
    assert compared(old, replace(old, run=capped)).changes == []
    (change,) = compared(old, replace(old, run=capped), batches=saved[:1]).changes
    assert change.witness.case.batch["logp"] == [[-77.0]]


@pytest.mark.parametrize(
    "tensor",
    [
        torch.tensor([[1.5, torch.nan], [-torch.inf, 0.1]], dtype=torch.float64).T,
        torch.tensor([[True], [False]]).expand(2, 3),
        torch.arange(6)[1::2],
        torch.tensor(0.3),
        torch.empty(0, 2),
    ],
)
def test_a_tensor_reaches_the_other_worker_unchanged(tensor):
    received = wire.decode(wire.encode(tensor))
    torch.testing.assert_close(received, tensor, rtol=0, atol=0, equal_nan=True)


def test_a_change_on_rare_input_is_not_given_the_impact_of_another(saved):
    def unguarded(batch, settings):
        return total(batch) / batch.mask.sum()

    found = compared(Target(run=padded), Target(run=unguarded), batches=saved[:1])
    measured = {each.witness.tokens: each.impact is not None for each in found.changes}
    assert measured == {1: True, 0: False}


def test_a_setting_that_no_fixed_case_can_show_is_named():
    target = Target(run=mean, claims={"loss": Claim(capped)}, options={"cap": Option(1e20, [1e30])})
    (line,) = compared(target, target).comparison.not_compared
    assert line == "what cap=1e+30 does: no fixed case tells it from the default"
