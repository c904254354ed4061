import json

import pytest
from live import run_check, run_in_overlay
from reference_cases import value

from rlparity.references import KL

pytestmark = pytest.mark.live

PADDED_KL = """
import json
from types import SimpleNamespace
import torch
from rlparity.adapters.torchrl.llm_drivers import grpo_loss

def kl(width):
    def padded(rows):
        return torch.nn.functional.pad(torch.tensor(rows), (0, width - 3))

    logp = padded([[-1, -2, -0.5], [-0.2, -1.5, -3]])
    batch = SimpleNamespace(
        logp=logp,
        old_logp=logp,
        ref_logp=padded([[-1.5, -1, -0.5], [-0.4, -1, -2]]),
        mask=padded([[False, True, True], [True, True, True]]),
        advantages=torch.ones(2, width),
        entropy=torch.ones(2, width),
    )
    return grpo_loss(batch, {"kl_to_ref_coeff": 1.0})["loss_kl_to_ref"].item()

print(json.dumps([kl(3), kl(7)]))
"""


@pytest.fixture(scope="module")
def run():
    return run_check("torchrl", "-k", "torchrl/grpo", "--cases", 10)


def padded_kl(run):
    (finding,) = [f for f in run.findings if f.output == "loss_kl_to_ref"]
    return finding


def test_the_real_kl_shrinks_with_the_width_and_the_reference_does_not():
    at_3, at_7 = json.loads(run_in_overlay("torchrl", PADDED_KL).splitlines()[-1])
    assert (at_3, at_7) == pytest.approx((0.267336, 0.114573), abs=1e-6)
    valid = {"logp": [[-2, -0.5], [-0.2, -1.5, -3]], "ref_logp": [[-1, -0.5], [-0.4, -1, -2]]}
    reference = KL(estimator="k3", aggregation="token_mean")
    assert value(reference, valid) == pytest.approx(0.320803, abs=1e-6)


def test_the_search_finds_and_explains_the_padded_kl(run):
    finding = padded_kl(run)
    assert (finding.severity, finding.settings) == ("wrong", {})
    assert {"padding", "value"} <= set(finding.checks)
    assert "padded size" in finding.diagnosis
    assert finding.witness.rows <= 2
    assert finding.witness.width <= 4


def test_the_script_of_the_padded_kl_fails_on_its_own(run):
    script = padded_kl(run).script
    assert "import rlparity" not in script
    assert "from rlparity" not in script
    with pytest.raises(AssertionError, match=r"(?s)the reference: .*\nAssertionError"):
        run_in_overlay("torchrl", script)


def test_the_objective_is_wrong_only_under_reduction_sum(run):
    wrong = [f for f in run.findings if f.output == "loss_objective" and f.severity == "wrong"]
    assert [f.settings for f in wrong] == [{"reduction": "sum"}]


def test_padded_metrics_are_notes(run):
    notes = {f.output for f in run.findings if f.severity == "note" and "padding" in f.checks}
    assert {"kl_to_ref", "kl_approx", "clip_fraction", "entropy"} <= notes


def test_every_class_of_the_llm_package_has_a_reference_or_a_reason(run):
    coverage = {entry.name: entry for entry in run.upstreams[0].coverage}
    losses = ["GRPOLoss", "DAPO", "CISPOLoss", "SFTLoss", "DistillationLoss", "RewardModelLoss"]
    assert {coverage[name].level for name in [*losses, "MCAdvantage"]} == {"reference"}
    assert "Ray actor" in coverage["RayMCAdvantage"].reason


@pytest.mark.history
@pytest.mark.parametrize("seed", range(20))
def test_the_padded_kl_is_found_on_every_seed(seed):
    test_the_search_finds_and_explains_the_padded_kl(
        run_check("torchrl", "-k", "torchrl/grpo", "--seed", seed)
    )
