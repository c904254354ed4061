import pytest
from release_runs import findings_of, run_release, unfit

pytestmark = pytest.mark.live

PLUGIN = """
from verl.trainer.ppo.core_algos import register_adv_est, register_policy_loss

@register_policy_loss("Local_Mean")
def local_mean(old_log_prob, log_prob, advantages, response_mask, **unused):
    return -(log_prob * advantages)[response_mask].mean(), {}

@register_adv_est("per_slot")
def per_slot(token_level_rewards, response_mask, **unused):
    advantages = token_level_rewards.mean(-1, keepdim=True) * response_mask
    return advantages, advantages
"""

# Batch X: two rows of lengths 3 and 1, ratio 1, one advantage a row.
FIGURES = """
import types, torch

def batch_x(advantages, rows=(0, 1), width=3):
    mask = torch.arange(width) < torch.tensor([[3], [1]])
    fields = dict(mask=mask, logp=-torch.ones(2, width), old_logp=-torch.ones(2, width))
    fields["advantages"] = torch.tensor(advantages)[:, None].expand(2, width)
    return types.SimpleNamespace(**{name: x[list(rows)] for name, x in fields.items()})

def loss(name, *step, **settings):
    subject = suite.subject(f"verl/policy/{name}")
    return subject.target.run_step(step, subject.defaults | settings)["loss"].item()

def alone(name):
    ones = torch.ones(1, 1, dtype=torch.bool)
    batch = types.SimpleNamespace(mask=ones, rewards=torch.tensor([5.0]), group=torch.tensor([0]))
    return suite.subject(f"verl/advantage/{name}").target.run(batch, {})["advantages"].item()

halves = [batch_x([1.0, 2.0], rows=[row]) for row in (0, 1)]
norm = {"loss_agg_mode": "seq-mean-token-sum-norm"}
found["figures"] = {
    "gspo": loss("gspo", [batch_x([1.0, -1.0])]),
    "gspo by row": loss("gspo", [batch_x([1.0, -1.0])], loss_agg_mode="seq-mean-token-mean"),
    "geo_mean": loss("geo_mean", [batch_x([1.0, 2.0])]),
    "geo_mean in halves": loss("geo_mean", halves),
    "vanilla on two ranks": loss("vanilla", halves[:1], halves[1:]),
    "norm": loss("vanilla", [batch_x([1.0, 2.0])], **norm),
    "norm at width 6": loss("vanilla", [batch_x([1.0, 2.0], width=6)], **norm),
    "rloo": alone("rloo"),
    "rloo_vectorized": alone("rloo_vectorized"),
}
"""

# A later release in which one function is gone and another takes other arguments.
DRIFT = """
from rlparity.worker.suite import Suite
from verl.trainer.ppo import core_algos, ray_trainer

del ray_trainer.apply_kl_penalty
core_algos.compute_entropy_loss = lambda data: data
drifted = search(Suite(suite.source, suite.catalogue), ["kl/reward", "entropy/logits", "sft"])
found["errors"] = {c.info.id: sorted({r.outcome == "error" for r in c.results}) for c in drifted}
"""

SEARCHED = (
    "policy/vanilla",
    "policy/geo_mean",
    "policy/local_mean",
    "advantage/grpo",
    "advantage/grpo_vectorized",
    "advantage/rloo",
    "advantage/rloo_vectorized",
    "advantage/per_slot",
    "value",
    "sft",
    "rollout_correction/ratio_rejection",
)


@pytest.fixture(scope="module")
def pin(tmp_path_factory):
    plugin = tmp_path_factory.mktemp("plugin") / "own_losses.py"
    plugin.write_text(PLUGIN)
    return run_release("verl", SEARCHED, plugins=[plugin], after=FIGURES + DRIFT)


def test_the_real_callers_give_the_figures_worked_out_for_batch_x(pin):
    expected = {
        "gspo": -0.5,
        "gspo by row": 0,
        "geo_mean": -1.5,
        "geo_mean in halves": -3,
        "vanilla on two ranks": -5 / 4,
        "norm": -5 / 6,
        "norm at width 6": -5 / 12,
        "rloo": 5,
        "rloo_vectorized": 0,
    }
    assert pin.figures == pytest.approx(expected, abs=1e-6)


def test_everything_registered_has_a_reference_or_a_reason(pin):
    assert unfit(pin) == set()
    referenced = [entry["name"] for entry in pin.coverage if entry["level"] == "reference"]
    assert sum(name.startswith("policy/") for name in referenced) == 12
    assert sum(name.startswith("advantage/") for name in referenced) == 14
    left_out = {entry["name"] for entry in pin.coverage if entry["level"] == "none"}
    assert left_out == {"pf_ppo", "distillation/k1", "distillation/forward_kl_topk"}


@pytest.mark.parametrize("target", ["policy/vanilla", "value"])
def test_only_the_mode_that_follows_the_width_is_wrong(pin, target):
    settings = [finding["settings"] for finding in findings_of(pin, target)]
    assert settings == [{"loss_agg_mode": "seq-mean-token-sum-norm"}]


@pytest.mark.parametrize("target", ["advantage/grpo", "sft"])
def test_sound_targets_have_no_wrong_finding(pin, target):
    assert findings_of(pin, target) == []


def test_geo_mean_is_diagnosed_as_multiplied_by_the_number_of_micro_batches(pin):
    (finding,) = findings_of(pin, "policy/geo_mean")
    assert finding["checks"] == ["split"]
    assert "number of micro-batches" in finding["diagnosis"]


@pytest.mark.parametrize(
    ("target", "check", "settings"),
    [
        ("advantage/rloo_vectorized", "twin", {}),
        ("advantage/grpo_vectorized", "twin", {"norm_adv_by_std_in_grpo": False}),
        ("rollout_correction/ratio_rejection", "value", {"rollout_rs_threshold": "0.6_1.4"}),
    ],
)
def test_a_fault_is_found_with_the_settings_that_it_needs(pin, target, check, settings):
    (finding,) = findings_of(pin, target)
    assert check in finding["checks"]
    assert finding["settings"] == settings


@pytest.mark.parametrize(
    ("target", "check"), [("policy/local_mean", "split"), ("advantage/per_slot", "padding")]
)
def test_what_a_user_registers_gets_the_laws_through_the_caller(pin, target, check):
    assert [finding["checks"] for finding in findings_of(pin, target)] == [[check]]


def test_a_driver_that_no_longer_fits_gives_error_for_its_own_target_alone(pin):
    assert pin.errors == {
        "verl/kl/reward": [True],
        "verl/entropy/logits": [True],
        "verl/sft": [False],
    }


@pytest.mark.parametrize("target", ["advantage/grpo", "advantage/rloo"])
def test_the_reward_that_a_group_of_one_keeps_is_a_note(pin, target):
    (note,) = findings_of(pin, target, severities=["note"])
    assert "group of one" in note["diagnosis"]
