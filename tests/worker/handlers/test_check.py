"""What the search makes of targets with options, twins, metrics and several faults."""

import pytest
import torch
from in_process import check, earlier, outcomes, subject_of, wrong
from quality.loss_parts import (
    GAE_CLAIM,
    advantages,
    gae,
    k3,
    kl_claim,
    log_ratio,
    ppo_claim,
    ppo_terms,
    ratio,
    surrogate,
    token_mean,
)

import rlparity
from rlparity.api import Claim, Option, Target, Twin
from rlparity.model.recipe import Recipe
from rlparity.references import GAE, PPO, Reference, Whitened
from rlparity.worker.cases.generate import build_case


def ppo(batch, settings=None):
    return token_mean(ppo_terms(batch), batch.mask)


def padded_kl(batch):
    return k3(log_ratio(batch, "ref_logp")).mean()


def marked(claim, function, **options):
    return rlparity.target(claim, **options)(lambda batch: function(batch))


def test_a_finding_names_only_the_settings_that_it_needs():
    def run(batch, settings):
        terms = surrogate(ratio(batch), advantages(batch), settings["clip"], settings["clip"])
        return terms.mean() if settings["fast"] else token_mean(terms, batch.mask)

    claim = Claim(lambda s: PPO(clip_low=s["clip"], clip_high=s["clip"], aggregation="token_mean"))
    options = {"clip": Option(0.2, [0.1, 0.3]), "fast": Option(False, [True])}
    (finding,) = wrong(check(Target(run=run, claims={"loss": claim}, options=options)))
    assert finding.settings == {"fast": True}


def test_a_second_fault_is_a_second_finding_and_leaves_the_first_its_id():
    (alone,) = wrong(check(marked(kl_claim(), padded_kl)))
    first, second = wrong(check(marked(kl_claim(), lambda batch: 1.5 * padded_kl(batch))))
    assert (first.id, first.diagnosis) == (alone.id, alone.diagnosis)
    assert second.allowed_for == [first.id]
    assert "1.5 times" in second.diagnosis


def test_a_known_padding_fault_does_not_hide_another():
    def twice_padded(batch):
        return padded_kl(batch) + 0.01 * (batch.logp * ~batch.mask).sum().nan_to_num(0, 0, 0)

    (alone,) = wrong(check(marked(kl_claim(), padded_kl)))
    found = wrong(check(marked(kl_claim(), twice_padded), earlier=[earlier(alone)]))
    assert any("padding" in each.checks and each.diagnosis != alone.diagnosis for each in found)


def test_ids_do_not_depend_on_the_seed():
    target = marked(kl_claim(), padded_kl)
    assert len({tuple(each.id for each in check(target, seed).findings) for seed in range(3)}) == 1


def test_a_fault_in_a_logged_metric_is_a_note():
    def with_metric(batch):
        return {"loss": ppo(batch), "mean_ratio": ratio(batch).mean().detach()}

    checked = check(marked(ppo_claim(), with_metric))
    (finding,) = [each for each in checked.findings if each.output == "mean_ratio"]
    assert (finding.severity, finding.checks) == ("note", ["padding"])
    assert wrong(checked) == []


@pytest.mark.parametrize(("factor", "outcome"), [(1.0, "pass"), (1.01, "fail")])
def test_twins_are_compared(factor, outcome):
    twin = Twin("the other route", lambda batch, _: {"loss": factor * ppo(batch)})
    assert outcomes(check(Target(run=ppo, twins=[twin])))["twin"] == outcome


@pytest.mark.parametrize(("refuses", "outcome"), [(True, "pass"), (False, "fail")])
def test_a_setting_out_of_range_must_be_refused(refuses, outcome):
    def run(batch, settings):
        if refuses and settings["clip"] < 0:
            raise ValueError("clip must not be negative")
        return ppo(batch)

    claim = Claim(lambda s: PPO(clip_low=s["clip"], clip_high=0.28, aggregation="token_mean"))
    options = {"clip": Option(0.2, invalid=[-0.2])}
    checked = check(Target(run=run, claims={"loss": claim}, options=options))
    assert outcomes(checked)["validation"] == outcome
    assert wrong(checked) == []


@pytest.mark.parametrize("reads_it", [True, False])
def test_a_setting_that_is_ignored_fails_effect_in_the_finding_of_its_numbers(reads_it):
    def run(batch, settings):
        low = settings["low"] if reads_it else 0.2
        r, a = ratio(batch), advantages(batch)
        return {"loss": token_mean(-torch.minimum(r * a, r.clamp(1 - low, 1.28) * a), batch.mask)}

    claim = Claim(lambda s: PPO(clip_low=s["low"], clip_high=0.28, aggregation="token_mean"))
    checked = check(Target(run=run, claims={"loss": claim}, options={"low": Option(0.2, [0.05])}))
    assert outcomes(checked)["effect"] == ("pass" if reads_it else "fail")
    expected = [] if reads_it else [["value", "gradient", "effect"]]
    assert [each.checks for each in wrong(checked)] == expected


def test_an_ignored_setting_does_not_hide_behind_a_fault_that_has_no_diagnosis():
    def run(batch, settings):
        return {"loss": ppo(batch) + 0.3 * (len(batch.mask) > 100) * ppo(batch).square()}

    claim = Claim(lambda s: PPO(clip_low=s["low"], clip_high=0.28, aggregation="token_mean"))
    checked = check(Target(run=run, claims={"loss": claim}, options={"low": Option(0.2, [0.05])}))
    assert [(each.settings, each.diagnosis) for each in wrong(checked)] == [
        ({}, None),
        ({"low": 0.05}, "low has no effect, though the formula depends on it."),
    ]


def test_what_cannot_apply_is_not_shown_as_passing():
    found = outcomes(check(marked(None, ppo, exempt={"order": "it shuffles"})))
    skipped = {name for name, outcome in found.items() if outcome == "not_applicable"}
    assert skipped == {
        *("value", "gradient", "split", "order"),
        *("twin", "ties", "validation", "layout", "effect", "steps", "monotone", "filler"),
    }


def test_a_target_that_always_raises_is_an_error_and_no_finding():
    checked = check(marked(ppo_claim(), lambda batch: batch.logp @ batch.logp.flatten()[:0]))
    assert set(outcomes(checked).values()) == {"error"}
    assert checked.findings == []


def test_an_exception_comes_with_the_batches_that_trigger_it():
    def float32_only(batch):
        return ppo(batch) + (batch.logp.detach().nan_to_num() @ torch.zeros(batch.mask.shape[1]))[0]

    (finding,) = wrong(check(marked(ppo_claim(), float32_only)))
    assert finding.checks == ["runs"]
    assert finding.known.endswith("those in float64.")


def test_a_mean_of_means_is_diagnosed_without_a_reference():
    target = marked(None, lambda parts: sum(map(ppo, parts)) / len(parts), micro_batches=True)
    (finding,) = wrong(check(target))
    assert finding.checks == ["split"]
    assert "mean of means" in finding.diagnosis


class TruncatedRowRatio(Reference):
    def __call__(self, tokens):
        ratio = tokens.clip(tokens.row_sum(tokens.logp - tokens.old_logp), None, 1.0).exp()
        return tokens.aggregate(-ratio * tokens.advantages, "token_mean")


def test_a_ratio_that_overflows_only_over_a_whole_row_is_fragile():
    def product_of_ratios(batch):
        weight = log_ratio(batch).sum(1, keepdim=True).exp().clamp(max=torch.e)
        return token_mean(-weight * advantages(batch), batch.mask)

    checked = check(marked(TruncatedRowRatio(), product_of_ratios))
    assert wrong(checked) == []
    assert outcomes(checked)["finite"] == "fail"


class CentredReinforce(Reference):
    def __call__(self, tokens):
        centred = tokens.advantages - tokens.advantages.mean()
        return tokens.aggregate(-centred * tokens.logp, "token_mean")


def test_statistics_over_padding_are_diagnosed():
    def centred_over_padding(batch):
        return token_mean(-(batch.advantages - batch.advantages.mean()) * batch.logp, batch.mask)

    (finding,) = wrong(check(marked(CentredReinforce(), centred_over_padding)))
    assert "statistics taken before it count padding" in finding.diagnosis


def test_steps_through_holes_are_diagnosed_under_whitening():
    def whitened(batch):
        mask = batch.mask
        raw = gae(batch.token_rewards * mask, batch.values * mask, torch.ones_like(mask))
        return (raw - raw[mask].mean()) / (raw[mask].var() + 1e-8).sqrt()

    domain = rlparity.Domain(max_width=50)
    (finding,) = wrong(check(marked(Whitened(inner=GAE_CLAIM), whitened, domain=domain)))
    assert "across a hole" in finding.diagnosis


def test_edges_are_not_sought_in_a_batch_with_no_token():
    subject = subject_of(marked(Whitened(inner=GAE_CLAIM), ppo))
    assert not build_case(subject, Recipe(ratios="edges", empty="all"), {}).mask.any()


def test_an_exception_is_one_finding_whether_or_not_the_batch_was_split():
    def refuses_two_rows(parts):
        if any(len(batch.mask) == 2 and batch.mask.all() for batch in parts):
            raise IndexError("two rows")
        return sum(ppo_terms(batch).sum() for batch in parts)

    (finding,) = wrong(check(marked(None, refuses_two_rows, micro_batches=True)))
    assert finding.checks == ["runs"]


def test_variants_of_a_cause_that_one_setting_cannot_tell_apart_are_one_finding():
    def run(batch, settings):
        span = (batch.mask.flip(1).cumsum(1) > 0).flip(1)
        return gae(batch.token_rewards * batch.mask, batch.values, span, **settings)

    target = Target(
        run=run,
        claims={"advantages": Claim(lambda settings: GAE(**settings))},
        options={"gamma": Option(1.0, [0.9]), "lam": Option(1.0, [0.5])},
        domain=rlparity.Domain(max_width=12),
    )
    (finding,) = wrong(check(target))
    assert finding.causes[0].parameters["zeroed"] == "token_rewards"
