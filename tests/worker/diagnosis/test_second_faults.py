"""A first fault hides no second."""

from dataclasses import replace

import pytest
from in_process import check, earlier, wrong
from live import run_check
from quality.loss_parts import ppo_claim, ppo_terms, token_mean
from user_files import user_file

import rlparity
from rlparity.api import Claim, Option, Target
from rlparity.model.recipe import Recipe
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
    monkeypatch.setattr(triage, "MOST_DIAGNOSES", 0)
    assert wrong(check(doubled, cases=0))[0].diagnosis is None
    assert wrong(check(doubled, cases=0, earlier=[earlier(first)]))[0].diagnosis == first.diagnosis


@rlparity.target(ppo_claim())
def doubled_and_spoilt_on_77_rows(batch):
    loss = 2 * token_mean(ppo_terms(batch), batch.mask)
    return loss + (len(batch.mask) == 77) * loss.sin()


@pytest.fixture
def found_on(monkeypatch):
    def found(fixed_rows, drawn_rows=(), **plan):
        for cases, rows in (("fixed_cases", fixed_rows), ("drawn_cases", drawn_rows)):
            planned = [Planned(Recipe(rows=each, width=3), {}) for each in rows]
            monkeypatch.setattr(collect, cases, lambda *_, planned=planned: planned)
        return wrong(check(doubled_and_spoilt_on_77_rows, cases=0, **plan))

    return found


def test_a_seed_that_draws_mostly_a_second_faults_cases_leaves_the_first_its_diagnosis(found_on):
    (alone,) = found_on([4])
    first, second = found_on([4], drawn_rows=[77] * 5)
    assert "2 times" in alone.diagnosis
    assert (first.id, first.diagnosis) == (alone.id, alone.diagnosis)
    assert (second.allowed_for, second.diagnosis) == ([first.id], None)


def test_a_drawn_case_of_a_second_fault_does_not_take_the_first_ones_id(monkeypatch):
    def run(batch, settings):
        loss = token_mean(ppo_terms(batch), batch.mask)
        return 2 * loss + (len(batch.mask) == 77) * loss.sin() if settings["a"] else loss

    def found(*drawn):
        both = Planned(Recipe(), {"a": True, "b": True})
        monkeypatch.setattr(collect, "fixed_cases", lambda *_: [both])
        monkeypatch.setattr(collect, "drawn_cases", lambda *_: drawn)
        claims, options = {"loss": Claim(ppo_claim())}, dict.fromkeys("ab", Option(False, [True]))
        return wrong(check(Target(run=run, claims=claims, options=options), cases=0))

    (alone,) = found()
    first, second = found(Planned(Recipe(rows=77, width=3), {"a": True}))
    assert "2 times" in alone.diagnosis
    assert (first.id, first.diagnosis) == (alone.id, alone.diagnosis)
    assert (second.allowed_for, second.diagnosis) == ([first.id], None)


@pytest.mark.parametrize("is_its_own", [True, False])
def test_only_the_cause_accepted_with_a_witness_stays_when_a_second_fault_spoils_most_cases(
    found_on, is_its_own
):
    (accepted,) = found_on([4])
    own = earlier(accepted)
    faults = [own] if is_its_own else [replace(own, causes=[]), own]
    diagnoses = [each.diagnosis for each in found_on([77], earlier=faults)]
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
