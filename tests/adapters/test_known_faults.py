"""Faults in functions and kernels are found by the search, and gone where they were fixed."""

import pytest
from release_runs import search

pytestmark = pytest.mark.history

DR_GRPO = {"loss_agg_mode": "seq-mean-token-sum-norm"}


def findings(subject, target, severity="wrong"):
    found = search(subject, [target])
    assert found.errors == set()
    return found.findings_of(target, severity)


@pytest.mark.parametrize(
    ("faulty", "fixed", "target", "output"),
    [
        ("verl==0.7.0", "verl==0.7.1", "head/triton", "logp"),
        ("trl==1.5.1", "trl==1.6.0", "advantage/unscored", "advantages"),
    ],
)
def test_a_wrong_value_is_found_and_then_gone(faulty, fixed, target, output):
    assert (output, {}) in [(f.output, f.settings) for f in findings(faulty, target)]
    assert findings(fixed, target) == []


def test_v_traces_second_fault_is_a_finding_of_its_own():
    def beyond_the_first(version):
        found = findings(f"torchrl=={version}", "value/vtrace")
        assert any("likeliest action" in (each.diagnosis or "") for each in found)
        return [each for each in found if each.allowed_for]

    assert beyond_the_first("0.13.3")
    assert beyond_the_first("0.14.0") == []


def test_verls_sum_over_rows_is_a_departure_from_the_paper_until_0_7_1():
    def noted(version):
        notes = findings(f"verl=={version}", "aggregation", "note")
        return [each.settings for each in notes if "sums over" in (each.diagnosis or "")]

    assert (noted("0.7.0"), noted("0.7.1")) == ([DR_GRPO], [])


@pytest.mark.parametrize(
    ("subject", "target", "settings", "check"),
    [
        ("openrlhf==0.11.2", "advantage/group_norm", {}, "ties"),
        ("openrlhf==0.11.2", "correction/gspo", {}, "gradient"),
        ("torchrl==0.15.0", "sac", {"skip_done_states": True, "flat": True}, "gradient"),
        ("torchrl==0.15.0", "kl_penalty_ppo/schedule", {}, "steps"),
        ("prime-rl==v0.8.0", "advantage/grpo/length_penalty", {}, "monotone"),
    ],
)
def test_a_fault_that_is_still_there_is_found(subject, target, settings, check):
    assert settings in [f.settings for f in findings(subject, target) if check in f.checks]


def test_the_cap_that_prime_rls_docs_promise_is_missed():
    notes = findings("prime-rl==v0.8.0", "loss/default", "note")
    assert any("has no cap" in (each.diagnosis or "") for each in notes)


def test_a_teachers_padding_made_the_gradient_nan_until_1_4():
    def is_nan(version):
        found = search(f"trl=={version}", ["step/server_distillation"], only_defaults=True)
        assert found.errors == set()
        return any("norm nan" in each.summary for each in found.wrong())

    assert (is_nan("1.3.0"), is_nan("1.4.0")) == (True, False)


def test_verls_older_sft_trainer_shifted_its_mask_and_scaled_too_late_until_0_6():
    def faults(version):
        found = findings(f"verl=={version}", "step/sft")
        shifted = [each.settings for each in found if "gradient" in each.checks]
        return shifted, any("multiplied by the number" in (each.diagnosis or "") for each in found)

    # Cut on the left, a row keeps the mask of its whole prompt.
    assert faults("0.5.0") == ([{"multiturn.enable": True}, {"truncation": "left"}], True)
    # The mended mask suits conversations, and no longer the data set of one turn.
    assert faults("0.6.0") == ([{}], False)
