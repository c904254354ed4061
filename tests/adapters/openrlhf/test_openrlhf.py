import json

import pytest
from live import run_check, run_in_overlay

pytestmark = pytest.mark.live

FIGURES = """
import json, sys, torch
from types import SimpleNamespace
from rlparity.adapters.openrlhf.drivers import actor_step, advantages, sft_step
from rlparity.adapters.openrlhf.loading import load

def rows(*picked):
    fields = dict(
        mask=torch.tensor([[True, True, True], [True, False, False]]),
        logp=torch.tensor([[-1.0] * 3, [-3.0] * 3]),
        advantages=torch.tensor([[1.0] * 3, [2.0] * 3]),
    )
    return SimpleNamespace(**{name: field[list(picked)] for name, field in fields.items()})

step, figures = [[rows(0), rows(1)]], {}
for mode in ("token-mean", "seq-mean-token-mean"):
    how = dict(fixed={}, reads=["advantages"], flat=False, windowed=True)
    figures[mode] = actor_step(step, {"actor.loss_agg_mode": mode}, **how)["loss"].item()
figures["sft"] = sft_step(step, {}, flat=False)["loss"].item()
holed = SimpleNamespace(
    mask=torch.tensor([[True, False, True]]),
    rewards=torch.tensor([1.0]),
    values=torch.tensor([[0.5, 9.0, 0.25]]),
)
settings = {"algo.advantage.lambd": 0.5}
result = advantages(holed, settings, estimator="gae", grouped=False, flat=False)
figures["first return"] = result["returns"][0, 0].item()
try:
    load("models.utils").deepspeed.initialize()
except RuntimeError as error:
    figures["placeholder"] = str(error)
figures["left behind"] = [name for name in ("deepspeed", "ray") if name in sys.modules]
print(json.dumps(figures))
"""


@pytest.fixture(scope="module")
def figures():
    return json.loads(run_in_overlay("openrlhf", FIGURES).splitlines()[-1])


@pytest.fixture(scope="module")
def policy():
    return run_check("openrlhf", "-k", "openrlhf/policy/", "--cases", 1)


def test_a_step_of_two_micro_batches_is_one_mean(figures):
    means = [figures[name] for name in ("token-mean", "seq-mean-token-mean", "sft")]
    assert means == pytest.approx([-1.25, -1.5, 1.5])


def test_gae_does_not_skip_a_masked_token(figures):
    # Skipping it gives 0.5 + (0.25 − 0.5) + 0.5 · 0.75 = 0.625.
    assert figures["first return"] == pytest.approx(0.3125)


def test_a_placeholder_raises_on_use_and_is_not_left_importable(figures):
    assert "deepspeed.initialize is a placeholder" in figures["placeholder"]
    assert figures["left behind"] == []


def test_the_policy_losses_are_right_and_only_gspo_overflows(policy):
    assert policy.complete
    assert not [finding.summary for finding in policy.findings if finding.severity == "wrong"]
    assert [f.target for f in policy.findings if "finite" in f.checks] == ["openrlhf/policy/gspo"]


def test_the_placeholders_are_listed_as_stand_ins(policy):
    assert [any("DeepSpeed" in each for each in t.stand_ins) for t in policy.targets] == [True] * 2


def test_everything_registered_has_a_reference(policy):
    assert [entry.level for entry in policy.upstreams[0].coverage] == ["reference"] * 22


def test_the_search_finds_gae_stepping_through_masked_tokens():
    run = run_check("openrlhf", "-k", "advantage/gae", "--cases", 1)
    needed = {name for f in run.findings if f.severity == "wrong" for name in f.settings}
    assert needed == {"algo.advantage.gamma", "algo.advantage.lambd"}
    assert all(finding.settings for finding in run.findings if finding.severity == "wrong")
