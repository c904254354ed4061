"""No correct loss gets a `wrong` finding, in float32 or in float64."""

from dataclasses import replace
from itertools import product

import pytest
from in_process import check, outcomes, subject_of, wrong
from quality.correct_losses import CORRECT

from rlparity.model.recipe import Recipe
from rlparity.model.requests import Plan
from rlparity.worker.handlers.check import check_subject

NUMERIC = ("runs", "value", "gradient", "padding", "split", "order", "twin", "purity")
VERDICTS = 1_000_000


@pytest.mark.parametrize("name", CORRECT)
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_no_false_alarm(name, device):
    if name == "grpo_in_numpy" and device != "cpu":
        pytest.skip("NumPy reads only the CPU's tensors")
    checked = check(CORRECT[name], seed=0, cases=5, name=f"correct/{name}", device=device)
    assert [finding.summary for finding in wrong(checked)] == []
    assert outcomes(checked)["padding"] == outcomes(checked)["order"] == "pass"


@pytest.mark.parametrize(
    ("name", "recipe"),
    [
        ("sapo", Recipe(rows=8, width=8, ratios="spread", advantages="large")),
        ("unclaimed_grpo_from_rewards", Recipe(rows=4, groups="single", rewards="nearly_equal")),
    ],
)
def test_ill_conditioned_input_is_no_alarm(name, recipe):
    plan = Plan(seed=0, recipes=[replace(recipe, seed=n) for n in range(150)], illustrate=False)
    assert wrong(check_subject(subject_of(CORRECT[name]), plan)) == []


@pytest.mark.power
def test_no_false_alarm_in_a_million_verdicts():
    verdicts, alarms = 0, []
    for seed, (name, loss) in product(range(1, 10), CORRECT.items()):
        checked = check(loss, seed, cases=400, name=f"correct/{name}")
        assert "error" not in outcomes(checked).values()
        verdicts += sum(each.cases for each in checked.results if each.check in NUMERIC)
        alarms += [f"{name}, seed {seed}: {finding.summary}" for finding in wrong(checked)]
        if verdicts >= VERDICTS:
            break
    print(f"{len(CORRECT)} losses, {verdicts:,} verdicts, {len(alarms)} false alarms")
    assert verdicts >= VERDICTS
    assert alarms == []
