"""A case that only some seeds draw adds no finding to a fault that is already found."""

from collections import Counter
from dataclasses import replace

import pytest
import torch
from in_process import check, subject_of, wrong
from quality.faulty_steps import last_row_alone, mean
from quality.loss_parts import log_ratio, token_mean
from quality.step_parts import in_pieces, padded

from rlparity.api import Claim, Domain, Option, Target, Trainer, Update, gradients_of, training
from rlparity.families import GROUPS, PAIRS
from rlparity.host.acceptance.rules import pin_finding, with_stored
from rlparity.model.recipe import Recipe
from rlparity.model.requests import EarlierFault, Plan
from rlparity.references import BehaviourCloning
from rlparity.references.preference.dpo import FDPO
from rlparity.steps import pretrained
from rlparity.worker.cases.storing import store_case
from rlparity.worker.checks.monotone import HigherReward
from rlparity.worker.diagnosis import fitting_cases
from rlparity.worker.handlers.check import check_subject
from rlparity.worker.ranks import rank
from rlparity.worker.rule.trial import Examiner
from rlparity.worker.search import collect
from rlparity.worker.sides import step
from rlparity.worker.targets.loading import declared_target

RARE = -0.8125


def checked_on(recipe, target, count=12):
    recipes = [replace(recipe, seed=n) for n in range(count)]
    return check_subject(subject_of(target), Plan(seed=0, recipes=recipes, illustrate=False))


def test_another_check_that_fails_under_the_same_settings_is_the_same_finding():
    def run(batch, settings):
        loss = token_mean(batch.logp, batch.mask)
        if not settings["fused"]:
            return loss
        by_order = batch.logp[0].where(batch.mask[0], 0).sum() * (len(batch.mask) == 77)
        return loss + (loss * batch.mask.shape[1]).sin() * (len(batch.mask) != 77) + by_order

    idle = {f"idle{n}": Option(1.0, [2.0]) for n in range(12)}
    target = Target(run=run, options={"fused": Option(False, [True]), **idle})
    (finding,) = wrong(checked_on(Recipe(rows=77), target))
    assert (finding.settings, finding.checks) == ({"fused": True}, ["padding", "order"])


def test_so_it_is_under_a_second_value_that_the_finding_already_covers(monkeypatch):
    def run(batch, settings):
        loss = token_mean(batch.logp, batch.mask)
        if settings["mode"] == "plain":
            return loss
        if len(batch.mask) == 77:
            return loss + batch.logp[0].where(batch.mask[0], 0).sum() * (settings["mode"] == "b")
        return loss + (loss * batch.mask.shape[1]).sin()

    monkeypatch.setattr(collect, "KEPT_TRIALS", 1)  # So the drawn cases come after the grouping.
    target = Target(run=run, options={"mode": Option("plain", ["a", "b"])})
    (finding,) = wrong(checked_on(Recipe(rows=77), target, count=30))
    assert finding.checks == ["padding", "order"]


def test_the_witness_of_an_accepted_rare_fault_spoils_no_other_diagnosis(monkeypatch):
    def run(batch, settings):
        loss = 3 * token_mean(-batch.logp, batch.mask)
        return loss.sin() if len(batch.mask) == 78 else loss

    target = Target(run=run, claims={"loss": Claim(BehaviourCloning(aggregation="token_mean"))})
    findings = wrong(checked_on(Recipe(rows=78), target))
    entries = [pin_finding(each, "known", None) for each in findings]
    # As if both were so rare that only their witnesses show them.
    monkeypatch.setattr(collect, "fixed_cases", lambda *_: ())
    monkeypatch.setattr(fitting_cases, "fixed_recipes", lambda _: [])
    plan = with_stored(Plan(seed=0, recipes=[], illustrate=False), entries)
    again = wrong(check_subject(subject_of(target), plan))
    assert [bool(each.diagnosis) for each in findings] == [True, False]
    assert [(f.id, f.diagnosis) for f in again] == [(f.id, f.diagnosis) for f in findings]


def test_rows_that_look_alike_give_a_mean_of_means_no_second_fault():
    target = declared_target(last_row_alone)
    target = replace(target, domain=replace(target.domain, groups="equal"))
    # One prompt, and every response is the eos id.
    (finding,) = wrong(checked_on(Recipe(rows=12, width=1, groups="single"), target, count=4))
    assert "mean of means" in finding.diagnosis


def test_a_rare_exception_is_not_said_to_be_as_common_as_another():
    def run(batch, settings):
        if len(batch.mask) == 79:
            raise KeyError("rare")
        if len(batch.mask) == 3:
            raise IndexError("common")
        return token_mean(batch.logp, batch.mask)

    common, rare = wrong(checked_on(Recipe(rows=79), Target(run=run), count=1))
    assert ["It fails on 0 of" in each.known for each in (common, rare)] == [False, True]


def test_a_case_on_which_the_diagnosed_formula_overflows_is_no_second_fault():
    def run(batch, settings):
        sums = log_ratio(batch, "ref_logp").double().sum(1)
        rewards = -(-0.75 * sums).clamp(max=75).expm1() / 0.75
        return -torch.nn.functional.logsigmoid(0.1 * (rewards[0::2] - rewards[1::2])).mean()

    claim = Claim(FDPO(beta=0.1, divergence="alpha", alpha=0.25))
    target = Target(run=run, claims={"loss": claim}, family=PAIRS)
    long = Recipe(rows=2, width=400, ratios="spread", magnitude=15.0)
    (finding,) = wrong(checked_on(long, target))
    assert "0.75 for α" in finding.diagnosis


def test_the_rounding_of_one_whitened_row_is_no_fall():
    def run(batch, settings):
        return {"advantages": -0.002 * (batch.rewards > 1) * (batch.group >= 0)}

    target = Target(run=run, claims={"advantages": Claim()}, family=GROUPS)

    def verdicts(rows):
        trial = Examiner(subject_of(target)).trial(Recipe(rows=rows, layout="full"), {})
        right = trial.case.having(rewards=torch.ones(rows))
        return HigherReward().verdicts(trial.related("right", lambda: right), "advantages")

    assert verdicts(1) == []
    assert [each.check for each in verdicts(2)] == ["monotone"]


def summed_in_an_order_of_its_own(job, _):
    model = pretrained.causal_model(job.tied)
    job.load(model, "policy")
    for piece in in_pieces(sorted(job.rollouts, key=lambda x: len(x.response)), job.micro_batch):
        mean(padded(model, piece), piece).backward()
    return Update(gradients_of(model.named_parameters()))


def findings_and_jobs(monkeypatch, **fields):
    trainer, jobs = Trainer(step=summed_in_an_order_of_its_own), []

    def in_this_process(_, job, settings):
        jobs.append(job)
        return [rank._report(trainer.step, job, settings)]

    monkeypatch.setattr(step, "run_in_ranks", in_this_process)
    return wrong(check(Target(**training(trainer) | {"ranks": False}, **fields), cases=0)), jobs


def test_with_no_reference_a_cause_is_tried_on_the_micro_batches_that_were_made(monkeypatch):
    (finding,), _ = findings_and_jobs(monkeypatch)
    assert "multiplied by the number of micro-batches" in finding.diagnosis


def test_a_micro_batch_is_not_run_alone_if_the_trainer_takes_no_such_step(monkeypatch):
    domain = Domain(padding="right", dtype="float32", groups="equal", min_group=2)
    found, jobs = findings_and_jobs(monkeypatch, domain=domain)
    sizes = [set(Counter(row.group for row in job.rollouts).values()) for job in jobs]
    assert found
    assert all(len(each) == 1 and min(each) >= 2 for each in sizes)


@pytest.mark.parametrize(("needs_one_token", "severity"), [(True, "fragile"), (False, "wrong")])
def test_an_exception_that_was_met_on_one_token_is_graded_on_two(needs_one_token, severity):
    def run(batch, settings):
        is_rare = settings["fused"] and len(batch.mask) == 1 and (batch.logp == RARE).any()
        if is_rare and not (needs_one_token and batch.mask.sum() > 1):
            raise IndexError("no such row")
        return token_mean(batch.logp, batch.mask)

    subject = subject_of(Target(run=run, options={"fused": Option(False, [True])}))
    case = Examiner(subject).trial(Recipe(rows=1, width=1, layout="full"), {"fused": True}).case
    case = case.having(logp=torch.full_like(case.tensors["logp"], RARE))
    plan = Plan(
        seed=0,
        recipes=[],
        earlier=[EarlierFault(case=store_case(case, case.tensors))],
        illustrate=False,
    )
    (finding,) = check_subject(subject, plan).findings
    assert (finding.checks, finding.severity) == (["runs"], severity)
