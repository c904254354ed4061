"""A saved batch as a case: what it finds, where in the file, and how large."""

import pytest
import torch
from in_process import check, outcomes, wrong
from pytest import approx  # noqa: PT013
from quality.loss_parts import (
    DPPO_CLAIM,
    GRPO_CLAIM,
    GSPO_CLAIM,
    by_group,
    log_ratio,
    normalised,
    ppo_claim,
    ppo_terms,
    row_means,
    surrogate,
    token_mean,
    token_sum,
)

import rlparity
from rlparity.host.batches.staging import staged
from rlparity.worker.search import collect

ROWS, WIDTH = 12, 300
RARE = -31.5
"""No generated case holds this log-prob."""


def fields(**changes):
    generator = torch.Generator().manual_seed(0)
    logp = -1 - 3 * torch.rand(ROWS, WIDTH, generator=generator)
    logp[7, 41] = RARE
    lengths = torch.tensor([20, 300, 45, 90, 150, 10, 75, 200, 60, 30, 120, 100])
    return {
        "mask": torch.arange(WIDTH) < lengths[:, None],
        "logp": logp,
        "old_logp": logp + 0.03 * torch.randn(ROWS, WIDTH, generator=generator),
        "advantages": torch.linspace(-1, 2, ROWS),
    } | changes


@pytest.fixture
def run(tmp_path):
    def run(function, claim=None, batch=None, plan=None, **options):
        path = rlparity.save_batch(tmp_path / "b.safetensors", batch or fields())
        target = rlparity.target(claim or ppo_claim(), **options)(lambda b: function(b))
        with staged([path]) as saved:
            return check(target, cases=0, batches=saved.folders, **plan or {})

    return run


def correct(b):
    return token_mean(ppo_terms(b), b.mask)


def padded(b):
    return token_sum(ppo_terms(b), b.mask) / b.mask.numel()


def without_the_rare_token(b):
    return ppo_terms(b) * ((b.logp - RARE).abs() > 0.01)


def test_a_correct_loss_passes_and_the_batch_counts_as_a_case(run):
    checked = run(correct)
    assert (wrong(checked), checked.not_run_on) == ([], {})
    without = check(rlparity.target(ppo_claim())(lambda b: correct(b)), cases=0)
    more = {
        r.check: r.cases - o.cases for r, o in zip(checked.results, without.results, strict=True)
    }
    assert [more[name] for name in ("value", "gradient", "padding", "order")] == [1, 1, 1, 1]


def test_a_finding_keeps_its_id_and_gains_its_size_on_the_batch(run):
    (finding,) = wrong(run(padded))
    (without,) = wrong(check(rlparity.target(ppo_claim())(lambda b: padded(b)), cases=0))
    assert finding.id == without.id
    (impact,) = finding.impacts
    share = 1200 / (ROWS * WIDTH)
    assert (impact.on, impact.shows) == ("b.safetensors", True)
    assert impact.value_after / impact.value_before == approx(share, rel=1e-5)
    assert (impact.gradient_norm_ratio, impact.gradient_cosine) == approx((share, 1), rel=1e-5)


def test_a_fault_that_only_the_batch_shows_shrinks_to_its_token(run):
    def loss(b):
        return token_mean(without_the_rare_token(b), b.mask)

    assert wrong(check(rlparity.target(ppo_claim())(lambda b: loss(b)), cases=0)) == []
    checked = run(loss)
    (finding,) = wrong(checked)
    assert outcomes(checked)["gradient"] == "fail"
    assert (finding.impacts[0].rows, finding.impacts[0].tokens) == ([7], [[7, 41]])
    assert finding.witness.case.batch["logp"] == [[RARE]]


def test_a_known_fault_does_not_hide_one_that_only_the_batch_shows(run):
    first, second = wrong(run(lambda b: without_the_rare_token(b).sum() / b.mask.numel()))
    assert "padded size" in first.diagnosis
    assert second.allowed_for == [first.id]
    assert second.impacts[0].tokens == [[7, 41]]


def test_an_exception_on_the_batch_is_shrunk_too(run):
    def loss(b):
        if (b.logp[b.mask] == RARE).any():
            raise KeyError("rare")
        return correct(b)

    (finding,) = wrong(run(loss))
    assert finding.checks == ["runs"]
    assert [7, 41] in finding.impacts[0].tokens


def test_a_fault_that_the_batch_does_not_reach_is_said_not_to_show(run):
    def clipped_too_late(b):
        return token_mean(surrogate(log_ratio(b).exp(), b.advantages, high=0.5), b.mask)

    (impact,) = wrong(run(clipped_too_late))[0].impacts
    assert (impact.shows, impact.rows) == (False, [])
    assert impact.gradient_norm_ratio == approx(1)


def test_a_fault_of_micro_batches_is_measured_in_micro_batches(run):
    (finding,) = wrong(run(lambda parts: sum(map(correct, parts)), micro_batches=True))
    (impact,) = finding.impacts
    assert "in 4 micro-batches" in impact.on
    assert impact.gradient_norm_ratio > 3
    assert len(impact.rows) == 2


def test_one_extreme_log_ratio_does_not_excuse_the_other_tokens(run):
    batch = fields()
    batch["old_logp"][0, 0] = -40
    (finding,) = wrong(run(lambda b: token_mean(without_the_rare_token(b), b.mask), batch=batch))
    assert finding.impacts[0].tokens == [[7, 41]]


def test_one_token_on_a_jump_does_not_excuse_the_value(run):
    def dppo(b):
        d, moved = log_ratio(b), b.logp.exp() - b.old_logp.exp()
        kept = ~torch.where(b.advantages > 0, moved > 0.2, moved < -0.2)
        terms = -(kept * b.advantages * d.exp()) + 1e-3 * d**2
        return token_sum(terms + 9 * (b.logp == RARE), b.mask)

    batch = fields()
    batch["logp"][11, 0], batch["old_logp"][11, 0] = torch.tensor([0.5, 0.3]).log()
    (finding,) = [each for each in run(dppo, DPPO_CLAIM, batch).findings if "value" in each.checks]
    assert (finding.checks, finding.impacts[0].tokens) == (["value"], [[7, 41]])


def test_a_failure_too_large_for_a_witness_is_an_error_that_says_so(run, monkeypatch):
    monkeypatch.setattr(collect, "LARGEST_WITNESS", 100)

    def loss(b):
        return correct(b) * (2 if b.mask.sum() > 150 and (b.logp == RARE).any() else 1)

    checked = run(loss)
    assert set(outcomes(checked).values()) == {"error"}
    assert "loss fails value on b.safetensors" in checked.results[0].reason


def gspo(b):
    ratio = row_means(log_ratio(b), b.mask).exp()
    return (surrogate(ratio, b.advantages[:, 0], 3e-4, 4e-4) * b.mask.any(1)).mean()


def test_one_advantage_a_row_is_seen_through_zeros_in_the_padding(run):
    mask = fields()["mask"].flip(1)
    checked = run(gspo, GSPO_CLAIM, fields(mask=mask, advantages=torch.ones(ROWS, 1) * mask))
    assert (wrong(checked), checked.not_run_on) == ([], {})


def test_advantages_from_rewards_need_no_log_probs(run):
    batch = {"mask": torch.ones(4, 2), "rewards": [1.0, 0, 0.5, 0], "uid": ["a", "b", "a", "b"]}
    checked = run(lambda b: by_group(b, normalised), GRPO_CLAIM, batch)
    assert (wrong(checked), checked.not_run_on) == ([], {})


@pytest.mark.parametrize(
    ("change", "claim", "domain", "reason"),
    [
        ({"old_logp": None}, None, {}, "the batch lacks old_logp"),
        ({"mask": fields()["mask"].flip(1)}, None, {"padding": "right"}, "on the right only"),
        ({}, None, {"padding": "none"}, "the batch has padding"),
        ({}, None, {"max_width": 64}, "at most 64 columns"),
        ({"advantages": fields()["logp"]}, GSPO_CLAIM, {}, "one advantage a row"),
    ],
)
def test_a_target_that_the_batch_does_not_fit_is_not_run_on_it(run, change, claim, domain, reason):
    loss = gspo if claim else correct
    checked = run(loss, claim, fields(**change), domain=rlparity.Domain(**domain))
    assert reason in checked.not_run_on["b.safetensors"]
    assert [finding.impacts for finding in checked.findings if finding.impacts] == []


@pytest.mark.parametrize(
    ("saved", "asked", "seen"),
    [
        (torch.bfloat16, None, torch.float32),
        (torch.float64, None, torch.float64),
        (torch.float32, "bfloat16", torch.bfloat16),
    ],
)
def test_the_dtype_in_which_a_batch_runs(run, saved, asked, seen):
    dtypes = set()

    def loss(b):
        if b.mask.shape == (ROWS, WIDTH):
            dtypes.add(b.logp.dtype)
        return correct(b)

    run(loss, batch=fields(logp=fields()["logp"].to(saved)), plan={"dtype": asked})
    assert dtypes == {seen}


def test_nan_in_the_batchs_own_padding_is_left_to_the_poison_check(run):
    batch = fields()
    batch["advantages"] = batch["advantages"][:, None].where(batch["mask"], torch.nan)

    def multiplied(b):
        terms = surrogate(log_ratio(b).clamp(max=80).exp(), b.advantages)
        return (terms * b.mask).sum() / b.mask.sum().clamp(min=1)

    assert wrong(run(correct, batch=batch)) == []
    checked = run(multiplied, batch=batch)
    (finding,) = [each for each in checked.findings if "poison" in each.checks]
    assert (wrong(checked), finding.severity, finding.impacts) == ([], "fragile", [])
