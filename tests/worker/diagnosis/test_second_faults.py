"""A first fault hides no second."""

import pytest
from in_process import check, wrong
from live import run_check
from quality.loss_parts import ppo_claim, ppo_terms, token_mean
from user_files import user_file

import rlparity
from rlparity.host.acceptance.rules import pin_finding, with_stored
from rlparity.model.recipe import Recipe
from rlparity.model.requests import Plan
from rlparity.worker.cases.schedule import Planned
from rlparity.worker.diagnosis import triage
from rlparity.worker.search import collect


def test_another_output_shows_the_first_fault_alone():
    @rlparity.target({"both": ppo_claim(), "first": ppo_claim()})
    def losses(batch):
        doubled = 2 * token_mean(ppo_terms(batch), batch.mask)
        has_odd_size = len(batch.mask) > 1 and batch.mask.shape[1] > 1
        return {
            "both": doubled * (1 + 0.1 * has_odd_size * doubled.detach().sin()),
            "first": doubled,
        }

    first, second = (f for f in wrong(check(losses, cases=0)) if f.output == "both")
    assert "2 times" in first.diagnosis
    assert (second.allowed_for, second.diagnosis) == ([first.id], None)


def test_an_accepted_cause_is_tried_when_other_faults_have_used_up_the_diagnoses(monkeypatch):
    @rlparity.target(ppo_claim())
    def doubled(batch):
        return 2 * token_mean(ppo_terms(batch), batch.mask)

    (first,) = wrong(check(doubled, cases=0))
    accepted = {"stored": [first.witness.case], "known_causes": {"loss": [first.causes]}}
    monkeypatch.setattr(triage, "MOST_DIAGNOSES", 0)
    assert wrong(check(doubled, cases=0))[0].diagnosis is None
    assert wrong(check(doubled, cases=0, **accepted))[0].diagnosis == first.diagnosis


@pytest.mark.parametrize("is_its_own", [True, False])
def test_only_the_cause_accepted_with_a_witness_stays_when_a_second_fault_spoils_most_cases(
    monkeypatch, is_its_own
):
    @rlparity.target(ppo_claim())
    def doubled(batch):
        loss = 2 * token_mean(ppo_terms(batch), batch.mask)
        return loss + (len(batch.mask) == 77) * loss.sin()

    def found(rows, **plan):
        planned = [Planned(Recipe(rows=rows, width=3), {})]
        monkeypatch.setattr(collect, "fixed_cases", lambda *_: planned)
        return wrong(check(doubled, cases=0, **plan))

    (accepted,) = found(rows=4)
    assert "2 times" in accepted.diagnosis
    plan = with_stored(Plan(seed=0, recipes=[]), [pin_finding(accepted, "known", None)])
    own = plan.stored_causes if is_its_own else []
    causes = {"known_causes": plan.known_causes, "stored_causes": own}
    diagnoses = [each.diagnosis for each in found(77, stored=plan.stored, **causes)]
    assert diagnoses == ([accepted.diagnosis, None] if is_its_own else [None])


@pytest.fixture(scope="module")
def undiagnosed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two")
    (folder / "own.py").write_text(user_file("two_at_once.py"))
    found = run_check("own.py", "--cases", 0, cwd=folder).findings
    return lambda name: [f for f in found if (f.target, f.severity) == (f"own/{name}", "wrong")]


def test_two_faults_with_no_diagnosis_each_get_their_patch_and_their_size(undiagnosed):
    first, second = undiagnosed("in_two_lines")
    assert (first.diagnosis, second.diagnosis, second.allowed_for) == (None, None, [first.id])
    assert "-    ratio = " in first.remedy.patch
    assert "-    kept = " in second.remedy.patch
    assert (first.witness.width, second.witness.width > 512) == (1, True)
    assert (first.impact.shows_on, second.impact.shows_on) == (4, 0)


def test_exceptions_at_two_lines_are_two_findings(undiagnosed):
    found = undiagnosed("two_crashes")
    assert sorted(each.line.code.split('"')[1] for each in found) == ["too long", "too many rows"]
    assert len({each.id for each in found}) == 2
