import json
from math import exp, log
from pathlib import Path

import pytest
from live import run_in_overlay
from release_runs import search

from rlparity.adapters.trl import LEFT_OUT

pytestmark = pytest.mark.live

BESIDE = Path(__file__).with_name("beside")


@pytest.fixture(scope="module")
def figures():
    return json.loads(run_in_overlay("trl", BESIDE / "figures.py").splitlines()[-1])


@pytest.fixture(scope="module")
def searched():
    names = "grpo/dapo", "rloo", "advantage/grpo", "dpo/sigmoid", "dpo/discopop", "dpo/sft"
    return search("trl", [f"trl/{name}" for name in names])


@pytest.mark.parametrize(
    ("loss_type", "whole", "accumulated"),
    [
        ("grpo", -1.5, -1.5),
        ("dapo", -1.25, -1.25),
        ("bnpo", -1.25, -1.5),
        ("dr_grpo", -0.25, -0.25),
    ],
)
def test_only_bnpo_depends_on_the_split(figures, loss_type, whole, accumulated):
    assert figures[loss_type] == pytest.approx([whole, accumulated])


def test_advantages_come_from_the_rewards(figures):
    grpo, rloo = 0.5 / (0.5**0.5 + 1e-4), 1 - 0.05 * 3
    assert figures["GRPO"] == pytest.approx([grpo, -grpo])
    assert figures["RLOO"] == pytest.approx([rloo, -rloo])


def test_dpo_averages_its_micro_batches_even_after_a_refused_config(figures):
    assert "Label smoothing" in figures["refused"]
    assert figures["DPO"] == pytest.approx((log(1 + exp(-0.3)) + log(1 + exp(0.3))) / 2)


@pytest.mark.parametrize("target", ["trl/grpo/dapo", "trl/rloo"])
def test_a_clipped_ratio_that_overflows_gives_a_nan_gradient(searched, target):
    (finding,) = [f for f in searched.findings if (f.target, f.checks) == (target, ["finite"])]
    assert (finding.severity, finding.witness.aspect) == ("fragile", "gradient")
    assert not finding.settings


def test_exactly_the_known_faults_are_wrong_and_each_has_its_diagnosis(searched):
    assert not searched.errors
    wrong = {finding.target: finding for finding in searched.wrong()}
    assert len(searched.wrong()) == 3
    assert wrong["trl/grpo/dapo"].settings == {"steps_per_generation": 1}
    for target in ("trl/grpo/dapo", "trl/dpo/sft"):
        assert wrong[target].checks == ["split"]
        assert "mean of means" in wrong[target].diagnosis
    assert "0.75 for α, where it should be 0.25" in wrong["trl/dpo/sigmoid"].diagnosis


@pytest.mark.parametrize("target", ["trl/grpo/dapo", "trl/rloo", "trl/dpo/sigmoid"])
def test_the_trainers_keep_the_gradient_from_the_old_and_the_reference_policy(searched, target):
    assert searched.outcomes(target)["detach"] == "pass"


def test_every_loss_type_has_a_reference_and_every_gap_a_reason(searched):
    coverage = searched.coverage
    for prefix, count in (("GRPO loss_type=", 8), ("DPO loss_type=", 16)):
        assert [e.level for e in coverage if e.name.startswith(prefix)] == ["reference"] * count
    gaps = {entry.name: entry.reason for entry in coverage if entry.level != "reference"}
    assert (gaps, searched.unexplained) == (LEFT_OUT, [])
