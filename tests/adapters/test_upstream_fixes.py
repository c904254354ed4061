"""Fixes from the frameworks' git history. docs/reference/power.md says how they were gathered."""

import pytest
from release_runs import search

pytestmark = pytest.mark.history

LIGER = {"use_liger_kernel": True}
TRUNCATED = {"mask_truncated_completions": True}
REINFORCE = {"use_reinforce": True}
SAPO = {"loss_type": "sapo", "sapo_temperature_neg": 3.0}
# By pull request: the last faulty release, the first fixed one, and the finding that goes.
FIXES = {
    "openrlhf-1250": ("0.10.4", "0.11.0", "utils/masked_normalize", "normalized", "value", {}),
    "torchrl-3292": ("0.10.1", "0.11.0", "sac", "loss_alpha", "value", {}),
    "torchrl-4065": ("0.13.3", "0.14.0", "dreamer_v3/model", "loss_model_reward", "value", {}),
    "torchrl-4080": ("0.13.3", "0.14.0", "sac/tanh", "loss_actor", "value", {}),
    "torchrl-4119": ("0.13.3", "0.14.0", "dreamer_v3/actor", "loss_actor", "gradient", REINFORCE),
    "trl-5690": ("1.3.0", "1.4.0", "step", "loss", "layout", SAPO | LIGER),
    "trl-5934": ("1.5.1", "1.6.0", "step/gkd", "loss", "split", LIGER),
    "trl-6357": ("1.8.0", "1.9.0", "step/gkd", "loss", "gradient", {"lmbda": 1.0}),
    "trl-6439": ("1.8.0", "1.9.0", "grpo/dapo", "loss", "gradient", TRUNCATED),
    "verl-6348": ("0.7.1", "0.8.0", "advantage/grpo_vectorized", "advantages", "value", {}),
}


@pytest.mark.parametrize("fix", FIXES)
def test_the_fault_is_found_and_then_gone(fix):
    *releases, target, output, check, settings = FIXES[fix]

    def is_found(release):
        subject = f"{fix.partition('-')[0]}=={release}"
        found = search(subject, [target], only_defaults=True, varying=list(settings))
        assert found.errors == set()
        # What is left of torchrl's until 0.14 is the ignored mask, which has its own diagnosis.
        own = [f for f in found.wrong() if "Ignores the mask" not in (f.diagnosis or "")]
        return any((f.output, f.settings) == (output, settings) for f in own if check in f.checks)

    assert list(map(is_found, releases)) == [True, False]


def test_trl_6478_the_gradient_grew_with_the_micro_batches_and_is_now_a_mean_of_means():
    def diagnosis(release):
        found = search(f"trl=={release}", ["step/server_distillation"], only_defaults=True)
        (finding,) = found.wrong()
        return finding.diagnosis

    assert "multiplied by the number of micro-batches" in diagnosis("1.8.0")
    assert "a mean of means" in diagnosis("1.9.0")


def test_trl_5731_ligers_jsd_differed_even_on_one_row():
    """On several rows the two still differ afterwards, by a fault of the plain loss."""

    def rows_needed(release):
        found = search(f"trl=={release}", ["step/gkd"], only_defaults=True, varying=list(LIGER))
        return min(each.witness.rows for each in found.wrong() if "layout" in each.checks)

    assert rows_needed("1.3.0") == 1 < rows_needed("1.4.0")


def wrong_in_verl(release, target, *varying):
    found = search(f"verl=={release}", [target], only_defaults=True, varying=varying)
    assert found.errors == set()
    return found.wrong()


def test_verl_3994_the_engines_sft_took_a_mean_of_means():
    (finding,) = wrong_in_verl("0.6.0", "step/engine/sft")
    assert "a mean of means" in finding.diagnosis
    assert wrong_in_verl("0.6.1", "step/engine/sft") == []


def test_verl_5366_the_engines_normalised_sum_shrank_with_the_ranks():
    (finding,) = wrong_in_verl("0.7.0", "step/engine", "loss_agg_mode")
    assert finding.settings == {"loss_agg_mode": "seq-mean-token-sum-norm"}
    assert finding.diagnosis == "Is divided by the number of ranks."
    assert wrong_in_verl("0.7.1", "step/engine", "loss_agg_mode") == []


def test_verl_6345_the_engine_masked_a_padded_row_by_its_responses_length():
    (finding,) = wrong_in_verl("0.7.1", "step/engine", "use_remove_padding")
    assert (finding.settings["use_remove_padding"], finding.stage) == (False, "log-probs")
    assert wrong_in_verl("0.8.0", "step", "use_remove_padding") == []


def test_until_0_11_2_openrlhfs_pretraining_trained_on_the_padding_after_a_short_text():
    def stages(release):
        found = search(f"openrlhf=={release}", ["step/sft_text"], only_defaults=True)
        assert found.errors == set()
        return [each.stage for each in found.wrong()]

    assert (stages("0.11.1"), stages("0.11.2")) == (["log-probs"], [])


def test_until_0_11_2_openrlhfs_sft_counted_tokens_by_epoch_in_a_step_that_spans_two():
    def faults(release):
        varied = {"only_defaults": True, "varying": ["across_epochs"]}
        found = search(f"openrlhf=={release}", ["step/sft"], **varied)
        assert found.errors == set()
        return [(each.settings, each.stage) for each in found.wrong()]

    assert (faults("0.11.1"), faults("0.11.2")) == ([({"across_epochs": True}, "accumulation")], [])
