"""Each faulty step is caught at its stage, and no correct step gets a `wrong` finding."""

from statistics import median

import pytest
from in_process import check, outcomes, wrong
from quality import correct_steps, faulty_steps

from rlparity.host.limits import DEFAULT_CASES
from rlparity.worker.targets.loading import declared_target

CORRECT = [name for name, value in vars(correct_steps).items() if declared_target(value)]


def caught(name, seed, cases):
    stage, words = faulty_steps.FAULTS[name]
    (finding,) = wrong(check(getattr(faulty_steps, name), seed, cases))
    assert "gradient" in finding.checks
    assert finding.stage == stage
    assert words in (finding.diagnosis or finding.known)
    return finding


def verdicts_on_a_correct_step(name, seed, cases):
    checked = check(getattr(correct_steps, name), seed, cases)
    assert [finding.summary for finding in wrong(checked)] == []
    assert outcomes(checked)["gradient"] == outcomes(checked)["order"] == "pass"
    return sum(result.cases for result in checked.results)


# Their diagnoses take longest. The test on three seeds has them.
SLOW = {
    "long_rows_lose_their_context",
    "tokens_after_an_eos_id_are_masked",
    "attention_mask_from_the_pad_id",
}


@pytest.mark.parametrize("name", sorted(faulty_steps.FAULTS.keys() - SLOW))
def test_the_fixed_cases_catch(name):
    assert caught(name, seed=0, cases=0).witness.rows <= 6


def test_a_fault_with_no_diagnosis_does_not_hide_ranks_that_end_apart():
    found = wrong(check(faulty_steps.shifted_and_if_tied_not_reduced, 0, 0))
    assert sorted((each.stage, "different gradients" in each.known) for each in found) == [
        ("accumulation", True),
        ("log-probs", False),
    ]


def test_a_rank_that_raises_is_a_finding_beside_a_wrong_gradient_and_spares_its_diagnosis():
    found = wrong(check(faulty_steps.averaged_again_and_if_tied_a_second_rank_raises, 0, 0))
    raising, wrong_gradient = sorted(found, key=lambda each: "KeyError" not in each.summary)
    assert "KeyError" in raising.summary
    assert "number of ranks" in wrong_gradient.diagnosis


@pytest.mark.parametrize("name", CORRECT)
def test_no_false_alarm(name):
    assert verdicts_on_a_correct_step(name, seed=0, cases=2)


@pytest.mark.power
def test_faulty_steps_are_caught_on_three_seeds():
    found = [caught(name, seed, DEFAULT_CASES) for name in faulty_steps.FAULTS for seed in range(3)]
    cases, tokens = zip(*((each.cases_to_find, each.witness.tokens) for each in found), strict=True)
    print(
        f"{len(faulty_steps.FAULTS)} faulty steps: caught in a median of {median(cases)} cases "
        f"(at most {max(cases)}), with a median witness of {median(tokens)} tokens"
    )
    assert median(cases) <= 8


@pytest.mark.power
def test_correct_steps_raise_no_false_alarm_on_ten_seeds():
    runs = [(name, seed, DEFAULT_CASES) for name in CORRECT for seed in range(1, 11)]
    verdicts = sum(verdicts_on_a_correct_step(*each) for each in runs)
    print(f"{len(CORRECT)} steps, {verdicts:,} verdicts")
