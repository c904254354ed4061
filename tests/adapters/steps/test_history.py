"""Faults of real steps are found by the whole search, and gone where they were fixed."""

import tomllib
from dataclasses import replace
from functools import cache

import pytest
from doc_examples import ROOT
from release_runs import search

pytestmark = pytest.mark.history

TEN_SEEDS = ("verl==0.9.1", "trl==1.20.0", "prime-rl==v0.8.0")
NORM = {"loss_agg_mode": "seq-mean-token-sum-norm"}
FUSED = {"use_fused_kernels": True}


@cache
def on_each_seed(subject):
    seeds = range(200, 210) if subject in TEN_SEEDS else [0]
    found = search(subject, ["step"], seeds=seeds, cases=40)
    assert found.errors == set()
    return found


def release(subject):
    found = on_each_seed(subject)
    return replace(found, checked=found.checked[:1])


def with_words(subject, words):
    said = ((each, each.diagnosis or each.known or "") for each in release(subject).wrong())
    return [each for each, sentences in said if words in sentences]


def only(subject, settings):
    (finding,) = (each for each in release(subject).wrong() if each.settings == settings)
    return finding


@pytest.mark.parametrize(
    ("faulty", "fixed", "words", "settings", "stage"),
    [
        ("verl==0.7.1", "verl==0.8.0", "mean of means", {}, "accumulation"),
        ("verl==0.8.0", "verl==0.9.0", "No gradient reaches", FUSED, "log-probs"),
        ("prime-rl==v0.5.0", "prime-rl==v0.6.0", "each rank by its own count", {}, "accumulation"),
    ],
)
def test_a_fault_is_found_and_then_gone(faulty, fixed, words, settings, stage):
    assert (settings, stage) in [(f.settings, f.stage) for f in with_words(faulty, words)]
    assert with_words(fixed, words) == []
    assert settings not in [each.settings for each in release(fixed).wrong()]


def test_openrlhf_counts_over_its_ranks_from_0_10_3_and_over_the_whole_step_from_0_10_4():
    assert "each micro-batch is computed alone" in only("openrlhf==0.10.2", {}).diagnosis
    assert "Counts over all ranks" in only("openrlhf==0.10.3", {}).diagnosis
    assert release("openrlhf==0.10.4").failing("step", "split").count({}) == 0


def test_openrlhfs_scheduler_raised_under_lora_in_0_10_0():
    """Its issue 1225."""

    def raising(subject):
        found = search(subject, ["step/sft"], only_defaults=True, varying=["ds.lora.rank"])
        return found.failing("step/sft", "runs")

    assert (raising("openrlhf==0.10.0"), raising("openrlhf")) == ([{"ds.lora.rank": 16}], [])


def test_verls_default_trainer_raises_for_four_estimators():
    found = [f for f in release("verl==0.9.1").wrong() if set(f.settings) == {"adv_estimator"}]
    named = {each["adv_estimator"] for f in found for each in (f.settings, *f.also_with)}
    assert [each.checks for each in found] == [["runs"]] * 3
    assert named == {"remax", "gdpo", "optimal_token_baseline", "tir_optimal_token_baseline"}


def test_verls_normalised_sum_follows_each_micro_batchs_longest_row():
    finding = only("verl==0.9.1", NORM)
    assert (finding.checks, finding.stage) == (["split"], "accumulation")


def test_verls_fused_head_raises_under_fsdp2_with_untied_embeddings():
    finding = only("verl==0.9.1", {"strategy": "fsdp2"} | FUSED)
    assert finding.checks == ["runs"]
    assert "untied embeddings" in finding.known


def test_trinitys_gradient_grows_with_the_micro_batches():
    assert "multiplied by the number of micro-batches" in only("trinity==0.6.0", {}).diagnosis


def test_trinitys_own_arguments_make_the_policy_loss_ignore_its_mode():
    finding = only(
        "trinity==0.6.0", {"clip_range_high": 0.28, "loss_agg_mode": "seq-mean-token-mean"}
    )
    assert finding.diagnosis.startswith("Takes the mean over valid tokens")


def test_openrlhfs_dynamic_batching_trains_on_the_last_micro_batch_alone():
    assert "never reach" in only("openrlhf==0.11.2", {"train.dynamic_batch_enable": True}).known


@pytest.mark.parametrize("subject", TEN_SEEDS)
def test_on_ten_seeds_each_finding_is_one_that_was_judged_and_none_is_of_the_defaults(subject):
    accepted = tomllib.loads((ROOT / ".ci/accepted.toml").read_text(encoding="utf-8"))
    judged, found = {each["id"] for each in accepted["finding"]}, on_each_seed(subject)
    assert [each.summary for each in found.wrong() if each.id not in judged] == []
    assert [each.summary for each in found.wrong() if not each.settings] == []


@pytest.mark.parametrize(
    "subject",
    [
        *(f"verl=={version}" for version in ("0.5.0", "0.6.0", "0.7.0")),
        *(f"trinity=={version}" for version in ("0.4.0", "0.5.0", "0.5.2")),
        *("trl==1.0.0", "openrlhf==0.10.0", "prime-rl==v0.4.0", "prime-rl==v0.7.0"),
    ],
)
def test_in_every_era_the_default_step_in_one_piece_gives_the_references_gradient(subject):
    found = search(subject, ["step"], only_defaults=True)
    assert found.errors == set()
    assert {} not in found.failing("step", "gradient") + found.failing("step", "runs")


def test_a_row_that_trl_masks_as_truncated_counts_in_its_mean_as_an_empty_one_does():
    found = search("trl==1.20.0", ["step"], seeds=[107], cases=40)  # It draws luspo with that mask.
    assert [each for each in found.failing("step", "gradient") if "use_peft" not in each] == []


def test_a_step_that_needs_triton_is_not_checked_and_says_why():
    (checked,) = search("trl==1.15.0", ["step"], only_defaults=True).checked
    assert {(each.outcome, "Triton" in each.reason) for each in checked.results} == {
        ("not_reached", True)
    }


def test_under_trls_fsdp1_config_the_first_adapter_gets_no_gradient_after_the_reference():
    finding = only("trl==1.20.0", {"beta": 0.5, "use_peft": True, "accelerate_config": "fsdp1"})
    assert "No gradient reaches model.layers.0.self_attn.q_proj.lora_A" in finding.known
