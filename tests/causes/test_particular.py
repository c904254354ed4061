import json
import math
import tomllib
from pathlib import Path
from typing import Literal

import control_steps as steps
import pytest
import torch
from in_process import check, earlier, wrong
from reference_cases import gradient, value, with_ratios

import rlparity
from rlparity.causes import particular, restore_causes
from rlparity.model.findings import StoredCause
from rlparity.references import DPO, KL, SAPO, Reinforce, Scaled, Sum
from rlparity.references.advantages.group_relative import GPGAdvantage, RankPenalised
from rlparity.references.control.discrete import DQN
from rlparity.references.control.off_policy import DDPGCritic, SoftCritic
from rlparity.references.control.on_policy import AdaptedBeta, KLPenalty, PolicyGradient
from rlparity.references.control.value_targets import VTrace
from rlparity.references.corrections.rejection import RatioRejection
from rlparity.references.policy.cispo import TOPR
from rlparity.references.policy.ppo import SPPO

SUM = {"aggregation": "token_sum"}
BELLMAN = {"gamma": 0.5, "distance": "l2", **steps.MEAN}
GATE = SAPO(tau_positive=1.0, tau_negative=2.0, **SUM)


def stored(path, setting):
    return StoredCause(name="Convention", parameters={"path": path, "value": setting})


def faulty(reference, path, setting):
    (cause,) = restore_causes([stored(path, setting)])
    return cause.reference(reference)


def test_margins_summed_over_all_pairs_cancel():
    pooled = faulty(DPO(beta=1.0), "margin", "summed_over_all_pairs")
    case = {"logp": [[-1.0], [-3.0], [-5.0], [-3.0]], "ref_logp": [[-3.0]] * 4}
    assert value(pooled, case) == pytest.approx(math.log(2))


def test_a_detached_gate_scales_the_on_policy_gradient_by_two_over_tau():
    detached = faulty(GATE, "gate", "detached_weight_on_logp")
    assert gradient(detached, with_ratios([[1.0, 1.0]], [[1.0, -1.0]])) == pytest.approx([-2, 1])


def test_a_taper_by_token_uses_each_tokens_own_ratio():
    case = with_ratios([[0.25, 2.0], [3.0], [0.25]], [-1.0, -1.0, 1.0])
    by_token = faulty(TOPR(**SUM), "ratio_of", "token")
    assert gradient(by_token, case) == pytest.approx([0.25, 1, 1, -1])


def test_zero_outside_the_clip_changes_the_value_and_not_the_gradient():
    zeroed = faulty(SPPO(epsilon=0.25, aggregation="per_token"), "outside_range", "zero")
    case = with_ratios([[0.79, 0.81, 1.26]], [1.0])
    assert value(zeroed, case) == pytest.approx([0, -math.log(0.81), 0])
    assert gradient(zeroed, case) == pytest.approx([0, -1, 0])


def test_a_penalty_that_reaches_only_the_statistics_favours_no_row():
    case = {"old_logp": [[-1.0] * 4, [-3.0], [-2.0]], "rewards": [1.0] * 3, "group": [0] * 3}
    unreached = faulty(RankPenalised(beta=0.3), "penalty_reaches", "only_mean_and_std")
    assert value(unreached, case) == pytest.approx([1, 1, 1], abs=1e-9)


def test_counting_nonzero_rewards_counts_a_group_of_equal_rewards():
    case = {"rewards": [1.0, 0.0, 1.0, 1.0], "group": [0, 0, 1, 1]}
    counted = faulty(GPGAdvantage(), "counts", "rows_with_nonzero_reward")
    assert value(counted, case) == pytest.approx([2 / 3, -2 / 3, 0, 0])


def test_bounds_on_the_inverse_keep_other_tokens():
    case = {"old_logp": [[math.log(x) for x in (0.05, 0.8, 0.15)]]}
    case["rollout_logp"] = [[math.log(0.1)] * 3]
    inverse = faulty(RatioRejection(low=0.4, high=1.4), "bounds_on", "inverse_ratio")
    assert value(inverse, case) == [0, 0, 1]


def test_a_beta_adapted_early_doubles_the_gradient_and_keeps_the_value():
    step = {"old_logp": [0.0], "advantages": [0.0], "old_loc": [[0.5]], "old_scale": [[1.0]]}
    right = KLPenalty(schedule=AdaptedBeta(beta=3.0, target=0.01), **steps.MEAN)
    early = faulty(right, "gradient_uses", "adapted_beta")
    assert steps.value(early, **step) == pytest.approx(1.5)
    assert steps.gradient(early, "actor", **step)[0] == pytest.approx(6.0)


def test_scoring_the_mode_teaches_the_mean_nothing():
    at_mode = faulty(PolicyGradient(**steps.MEAN), "action", "mode")
    assert steps.gradient(at_mode, "actor", advantages=[2.0])[0] == 0


def test_a_trace_at_the_mode_has_the_modes_ratio():
    step = {"values": [0.0], "next_values": [0.0], "old_logp": [steps.LOG_DENSITY_AT_MEAN]}
    trace = VTrace(gamma=0.5, rho_cap=9.0, c_cap=9.0)
    assert steps.value(trace, **step) == pytest.approx([math.exp(-0.5)])
    assert steps.value(faulty(trace, "action", "mode"), **step) == pytest.approx([1.0])


def test_a_truncated_step_may_lose_its_future():
    cut_short = faulty(DDPGCritic(**BELLMAN), "no_future_after", "done")
    assert steps.value(cut_short, truncated=[True]) == pytest.approx(1.0)


def test_without_its_target_network_dqn_bootstraps_from_itself():
    online = faulty(DQN(**BELLMAN), "target_network", False)
    assert steps.value(online) == pytest.approx((1 - (1 + 0.5 * 4)) ** 2)


def test_a_real_field_with_the_name_of_a_variant_is_still_set():
    class Own(Reinforce):
        ratio_of: Literal["sequence", "token"] = "sequence"

    assert faulty(Own(**SUM), "ratio_of", "token") == Own(ratio_of="token", **SUM)
    assert faulty(SoftCritic(**BELLMAN), "target_network", False).target_network is False


def test_a_variant_changes_only_the_part_that_its_path_names():
    both = faulty(Sum(first=GATE, second=GATE), "second.gate", "detached_weight_on_logp")
    assert gradient(both, with_ratios([[1.0]], [1.0])) == pytest.approx([-1 - 2])


def test_every_accepted_cause_is_stored_again_as_it_was_read():
    text = (Path(__file__).parents[2] / ".ci/accepted.toml").read_text(encoding="utf-8")
    pinned = [json.loads(entry["pinned"]) for entry in tomllib.loads(text)["finding"]]
    causes = [StoredCause(**cause) for each in pinned for cause in each.get("causes", [])]
    restored = restore_causes(causes)
    assert [cause.stored() for cause in restored] == causes
    assert any(isinstance(cause, particular.Particular) for cause in restored)


PENALTY = Scaled(inner=KL(estimator="k2", **SUM), factor=0.1)


@rlparity.target(Sum(first=PENALTY, second=Scaled(inner=GATE, factor=0.5)))
def detached_gate(batch):
    logp, advantages = batch.logp[batch.mask], batch.advantages[batch.mask]
    tau = torch.where(advantages > 0, 1.0, 2.0)
    gate = 4 / tau * torch.sigmoid(tau * ((logp - batch.old_logp[batch.mask]).exp() - 1))
    penalty = (logp - batch.ref_logp[batch.mask]) ** 2 / 2
    return (0.1 * penalty - 0.5 * gate.detach() * advantages * logp).sum()


ACCEPTED = [stored("second.inner.gate", "detached_weight_on_logp")]


def test_a_nested_variant_is_diagnosed_in_the_form_that_acceptances_hold():
    (afresh,) = wrong(check(detached_gate, cases=0))
    (finding,) = wrong(check(detached_gate, cases=0, earlier=[earlier(afresh)]))
    assert afresh.causes == finding.causes == ACCEPTED
    assert afresh.diagnosis == finding.diagnosis
    assert finding.diagnosis.startswith("Multiplies A · logp by the detached gate f(r), so the")
