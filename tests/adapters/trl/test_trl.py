import json
from math import exp, log

import pytest
from live import run_in_overlay
from searches import search

from rlparity.adapters.trl import LEFT_OUT

pytestmark = pytest.mark.live

# Rows of 3 tokens and 1, at ratio 1, with advantages 1 and 2: whole, and a row a micro-batch.
FIGURES = """
import json, torch
from types import SimpleNamespace
from rlparity.adapters.trl.offline import dpo_step
from rlparity.adapters.trl.online import optimiser_step, scored_advantages

def rows(*picked):
    fields = dict(
        mask=torch.tensor([[True, True, True], [True, False, False]]),
        logp=torch.full((2, 3), -1.0),
        old_logp=torch.full((2, 3), -1.0),
        ref_logp=torch.tensor([[-2.0] * 3, [-1.0] * 3]),
        advantages=torch.tensor([[1.0] * 3, [2.0] * 3]),
        rewards=torch.tensor([1.0, 0.0]),
        group=torch.tensor([0, 0]),
    )
    return SimpleNamespace(**{name: field[list(picked)] for name, field in fields.items()})

figures, how = {}, dict(fixed={}, returns=3)
for name in ("grpo", "bnpo", "dapo", "dr_grpo"):
    settings = {"loss_type": name, "max_completion_length": 10}
    figures[name] = [
        optimiser_step([step], settings, algorithm="GRPO", **how)["loss"].item()
        for step in ([rows(0, 1)], [rows(0), rows(1)])
    ]
for name in ("GRPO", "RLOO"):
    figures[name] = scored_advantages(rows(0, 1), {}, algorithm=name, **how)["advantages"].tolist()
try:
    dpo_step([[rows(0, 1)]], {"loss_type": ["exo_pair"]}, fixed={}, fused=True)
except ValueError as error:
    figures["refused"] = str(error)
figures["DPO"] = dpo_step([[rows(0, 1), rows(1, 0)]], {}, fixed={}, fused=True)["loss"].item()
print(json.dumps(figures))
"""


@pytest.fixture(scope="module")
def figures():
    return json.loads(run_in_overlay("trl", FIGURES).splitlines()[-1])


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
    assert "alpha=0.75, where the claim has 0.25" in wrong["trl/dpo/sigmoid"].diagnosis


@pytest.mark.parametrize("target", ["trl/grpo/dapo", "trl/rloo", "trl/dpo/sigmoid"])
def test_the_trainers_keep_the_gradient_from_the_old_and_the_reference_policy(searched, target):
    assert searched.outcomes(target)["detach"] == "pass"


def test_every_loss_type_has_a_reference_and_every_gap_a_reason(searched):
    coverage = searched.coverage
    for prefix, count in (("GRPO loss_type=", 8), ("DPO loss_type=", 16)):
        assert [e.level for e in coverage if e.name.startswith(prefix)] == ["reference"] * count
    gaps = {entry.name: entry.reason for entry in coverage if entry.level != "reference"}
    assert gaps == {name: LEFT_OUT[name] for name in gaps}
