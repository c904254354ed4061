"""An adapter that fails on some calls makes the target incomplete, and loses no finding."""

from dataclasses import replace
from functools import partial
from itertools import count
from zlib import crc32

import pytest
import torch
from in_process import outcomes, subject_of, wrong
from quality.correct_losses import CORRECT
from quality.loss_parts import token_mean

from rlparity.api import Declined, Option, Target
from rlparity.model.checks import CHECKS
from rlparity.model.requests import Plan, Release, UpstreamSource
from rlparity.worker.cases.schedule import REALISTIC
from rlparity.worker.handlers.check import check_subject

RELEASE = Release(name="toy", version="1.0", number=(1, 0))
TOY = UpstreamSource(release=RELEASE, adapter="toy", packages=["toyrl"])


def checked_as_an_upstreams(target, **plan):
    subject = replace(subject_of(target), source=TOY)
    return check_subject(subject, Plan(seed=0, recipes=[], illustrate=False, **plan))


def error_of(checked):
    (reason,) = {each.reason for each in checked.results if each.outcome == "error"}
    return reason


def test_what_the_other_cases_show_is_kept_and_nothing_passes():
    def run(batch, settings):
        if settings["fused"]:
            raise AttributeError("the stand-in has no kernel")
        return token_mean(batch.logp, batch.mask) / batch.mask.shape[1]

    checked = checked_as_an_upstreams(Target(run=run, options={"fused": Option(False, [True])}))
    assert [each.checks for each in wrong(checked)] == [["padding"]]
    assert set(outcomes(checked).values()) == {"fail", "error", "not_applicable"}
    assert "with fused=True: AttributeError: the stand-in has no kernel" in error_of(checked)


def test_a_size_that_cannot_be_measured_spoils_no_check():
    def run(batch, settings):
        if batch.mask.shape == (REALISTIC[0].rows, REALISTIC[0].width):
            raise MemoryError("the stand-in has no room")
        return token_mean(batch.logp, batch.mask) / batch.mask.shape[1]

    checked = checked_as_an_upstreams(Target(run=run), locate=True)
    assert ["no room" in each.unmeasured for each in wrong(checked)] == [True]
    assert "error" not in outcomes(checked).values()


def test_one_that_fails_from_the_start_is_given_up_at_once():
    checked = checked_as_an_upstreams(Target(run=lambda *_: 1 / 0))
    assert (set(outcomes(checked).values()), checked.calls) == ({"error"}, 1)


def test_no_convention_is_guessed_where_the_call_that_would_tell_it_fails():
    target = subject_of(CORRECT["kl_k1_rows_with_empty"]).target

    def run(batch, settings):
        if batch.mask.any(1).tolist() == [True] * 4 + [False] * 4:
            raise IndexError("the stand-in has no such row")
        return target.run(batch, settings)

    checked = checked_as_an_upstreams(replace(target, run=run))
    assert (checked.findings, "the stand-in has no such row" in error_of(checked)) == ([], True)


@pytest.mark.parametrize("name", sorted(CORRECT)[::4])
def test_calls_without_an_answer_are_no_fault_of_a_correct_loss(name):
    target, calls = subject_of(CORRECT[name]).target, count()
    field = "run" if target.run else "run_step"

    def now_and_then(*given):
        if (n := next(calls)) > 60 and crc32(bytes(n)) % 3 == 0:
            raise IndexError("the stand-in has no such row")
        return getattr(target, field)(*given)

    checked = checked_as_an_upstreams(replace(target, **{field: now_and_then}))
    assert wrong(checked) == []
    assert "the stand-in has no such row" in error_of(checked)
    assert checked.cases > 10


@pytest.mark.parametrize(("slots", "outcome"), [(2**60, "error"), (-1, "fail")])
def test_an_upstream_that_runs_out_of_memory_has_no_finding(slots, outcome):
    upstream = {"__name__": "toyrl", "torch": torch}
    exec("def reserve(slots): torch.empty(slots, dtype=torch.uint8)", upstream)

    def run(batch, settings):
        upstream["reserve"](slots if settings["fused"] else 0)
        return token_mean(batch.logp, batch.mask)

    checked = checked_as_an_upstreams(Target(run=run, options={"fused": Option(False, [True])}))
    assert (outcomes(checked)["runs"], bool(wrong(checked))) == (outcome, outcome == "fail")


def test_nor_has_one_that_runs_out_of_it_in_the_backward_pass():
    def run(batch, settings):
        loss = token_mean(batch.logp, batch.mask)
        loss.register_hook(lambda x: x + torch.zeros(2**58 if settings["fused"] else 0).sum())
        return loss

    checked = checked_as_an_upstreams(Target(run=run, options={"fused": Option(False, [True])}))
    assert ("allocate memory" in error_of(checked), checked.findings) == (True, [])


def test_lack_of_memory_is_no_refusal_of_an_invalid_setting():
    def run(batch, settings):
        torch.empty(2**60 if settings["mode"] == "unknown" else 0, dtype=torch.uint8)
        return token_mean(batch.logp, batch.mask)

    target = Target(run=run, options={"mode": Option("mean", [], invalid=["unknown"])})
    checked = checked_as_an_upstreams(target)
    assert "with mode='unknown'" in error_of(checked)
    assert checked.findings == []


def test_a_function_that_declines_every_case_says_why():
    def run(batch, settings):
        raise Declined("it needs a GPU")

    results = checked_as_an_upstreams(Target(run=run)).results
    assert {(each.outcome, each.reason) for each in results} == {("not_reached", "it needs a GPU")}


def test_a_case_that_the_adapter_declines_is_named_and_neither_an_error_nor_counted():
    def run(batch, settings, widest):
        if batch.mask.shape[1] > widest:
            raise Declined("it would take too much memory")
        return token_mean(batch.logp, batch.mask)

    some, every = (
        checked_as_an_upstreams(Target(run=partial(run, widest=n))) for n in (100, 2**20)
    )
    assert (outcomes(some), wrong(some)) == (outcomes(every), [])
    assert some.info.not_checked == ["some cases: it would take too much memory"]
    assert every.info.not_checked == []
    fewer = {a.check for a, b in zip(some.results, every.results, strict=True) if a.cases < b.cases}
    assert fewer >= {"runs", "padding", "order", "purity"}


def test_a_declined_call_passes_no_check_and_fails_none():
    def run(batch, settings):
        if settings["mode"] == "unknown" or batch.old_logp.requires_grad:
            raise Declined("it needs a GPU")
        return token_mean(batch.logp - batch.old_logp, batch.mask)

    target = Target(run=run, options={"mode": Option("mean", [], invalid=["unknown"])})
    checked = checked_as_an_upstreams(target)
    assert [outcomes(checked)[each] for each in ("validation", "detach")] == ["not_reached"] * 2
    assert checked.info.not_checked == ["mode='unknown': it needs a GPU"]


def test_it_is_shown_where_no_check_would_have_passed():
    def run(batch, settings):
        if settings["fused"]:
            raise AttributeError("the stand-in has no kernel")
        return token_mean(batch.logp, batch.mask) / batch.mask.shape[1]

    exempt = dict.fromkeys(CHECKS.keys() - {"padding"}, "not meant for it")
    target = Target(run=run, options={"fused": Option(False, [True])}, exempt=exempt)
    checked = checked_as_an_upstreams(target)
    assert outcomes(checked)["padding"] == "fail"
    assert "the stand-in has no kernel" in error_of(checked)


def test_so_it_is_where_it_first_fails_in_the_search_for_idle_settings(monkeypatch):
    def run(batch, settings):
        if settings["fused"]:
            raise AttributeError("the stand-in has no kernel")
        return token_mean(batch.logp, batch.mask)

    def idle_settings(examiner, own):
        assert examiner.trial(REALISTIC[0], {"fused": True}).base.declined
        return []

    monkeypatch.setattr("rlparity.worker.handlers.check.idle_settings", idle_settings)
    checked = checked_as_an_upstreams(Target(run=run, options={"fused": Option(False, [])}))
    assert "the stand-in has no kernel" in error_of(checked)
