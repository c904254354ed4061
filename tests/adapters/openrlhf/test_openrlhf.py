import re
import shutil
from pathlib import Path

import pytest
from live import environment_of, run_check
from release_runs import search

pytestmark = pytest.mark.live

BESIDE = Path(__file__).with_name("beside")


SEARCHED = ("policy/ppo", "policy/gspo", "advantage/gae", "correction/binary_kl", "correction/tv")


@pytest.fixture(scope="module")
def pin():
    return search("openrlhf", SEARCHED, figures=BESIDE / "figures.py")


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
    assert pin.wrong(target) == []


def test_of_the_policy_losses_only_gspo_overflows(pin):
    assert pin.failing("policy/gspo", "finite") == [{}]
    assert pin.failing("policy/ppo", "finite") == []


def test_the_placeholders_are_listed_as_stand_ins(pin):
    assert all(any("DeepSpeed" in each for each in t.stand_ins) for t in pin.targets)


def test_everything_registered_has_a_reference(pin):
    assert pin.unfit == set()
    assert [entry.level for entry in pin.coverage] == ["reference"] * 22
    assert pin.unexplained == []


def test_the_search_finds_gae_stepping_through_masked_tokens(pin):
    findings = pin.wrong("advantage/gae")
    needed = {name for finding in findings for name in finding.settings}
    assert needed <= {"algo.advantage.gamma", "algo.advantage.lambd"}
    assert findings
    assert all(f.settings and "across a hole" in f.diagnosis for f in findings)


def test_the_fixed_cases_find_the_kl_gate_dropping_rows_that_all_but_agree(pin):
    (finding,) = pin.wrong("correction/binary_kl")
    batch, (shown,) = finding.witness.case.batch, finding.witness.exhibits
    assert batch["rollout_logp"][0] == pytest.approx(batch["old_logp"][0], abs=1e-3)
    assert shown.observed.value == 0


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
