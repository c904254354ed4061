import re
import shutil

import pytest
from live import environment_of, run_check
from release_runs import failing, findings_of, run_release, unfit

pytestmark = pytest.mark.live

FIGURES = """
import sys, torch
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
found["figures"] = figures
"""

SEARCHED = ("policy/ppo", "policy/gspo", "advantage/gae", "correction/binary_kl", "correction/tv")


@pytest.fixture(scope="module")
def pin():
    return run_release("openrlhf", SEARCHED, after=FIGURES)


@pytest.fixture(scope="module")
def figures(pin):
    return pin.figures


def test_a_step_of_two_micro_batches_is_one_mean(figures):
    means = [figures[name] for name in ("token-mean", "seq-mean-token-mean", "sft")]
    assert means == pytest.approx([-1.25, -1.5, 1.5])


def test_gae_does_not_skip_a_masked_token(figures):
    # Skipping it gives 0.5 + (0.25 − 0.5) + 0.5 · 0.75 = 0.625.
    assert figures["first return"] == pytest.approx(0.3125)


def test_a_placeholder_raises_on_use_and_is_not_left_importable(figures):
    assert "deepspeed.initialize is a placeholder" in figures["placeholder"]
    assert figures["left behind"] == []


@pytest.mark.parametrize("target", ["policy/ppo", "policy/gspo", "correction/tv"])
def test_sound_targets_have_no_wrong_finding(pin, target):
    assert findings_of(pin, target) == []


def test_of_the_policy_losses_only_gspo_overflows(pin):
    assert failing(pin, "policy/gspo", "finite") == [{}]
    assert failing(pin, "policy/ppo", "finite") == []


def test_the_placeholders_are_listed_as_stand_ins(pin):
    assert all(any("DeepSpeed" in each for each in t["stand_ins"]) for t in pin.targets)


def test_everything_registered_has_a_reference(pin):
    assert unfit(pin) == set()
    assert [entry["level"] for entry in pin.coverage] == ["reference"] * 22


def test_the_search_finds_gae_stepping_through_masked_tokens(pin):
    findings = findings_of(pin, "advantage/gae")
    needed = {name for finding in findings for name in finding["settings"]}
    assert needed <= {"algo.advantage.gamma", "algo.advantage.lambd"}
    assert findings
    assert all(f["settings"] and "across a hole" in f["diagnosis"] for f in findings)


def test_the_fixed_cases_find_the_kl_gate_dropping_rows_that_all_but_agree(pin):
    (finding,) = findings_of(pin, "correction/binary_kl")
    batch, (shown,) = finding["witness"]["case"]["batch"], finding["witness"]["exhibits"]
    assert batch["rollout_logp"][0] == pytest.approx(batch["old_logp"][0], abs=1e-3)
    assert shown["observed"]["value"] == 0


def test_in_a_later_release_a_new_estimator_gets_the_laws_and_a_lost_class_is_one_error(tmp_path):
    package = tmp_path / "openrlhf"
    shutil.copytree(environment_of("openrlhf").paths[0] / "openrlhf", package)
    for file in package.rglob("*.py"):
        text = file.read_text(encoding="utf-8").replace("LogExpLoss", "SoftplusLoss")
        text = re.sub(r'(?<!== )"dr_grpo"', '"dr_grpo", "logexp_baseline"', text)
        file.write_text(text, encoding="utf-8")
    run = run_check("openrlhf==0.99", f"--source=openrlhf={tmp_path}", "-k", "logexp", "--cases", 0)
    outcomes = {(result.target, result.check): result.outcome for result in run.results}
    assert outcomes["openrlhf/advantage/logexp_baseline", "order"] == "pass"
    assert {r.target for r in run.results if r.outcome == "error"} == {"openrlhf/reward/logexp"}
