from collections import Counter

import pytest
from release_runs import findings_of, run_release, unfit

pytestmark = pytest.mark.live

PLUGIN = """
from trinity.algorithm import POLICY_LOSS_FN, PolicyLossFn


@POLICY_LOSS_FN.register_module("unmasked")
class Unmasked(PolicyLossFn):
    def __call__(self, logprob, advantages, action_mask, **kwargs):
        return -(advantages * logprob).sum(), {}

    @classmethod
    def default_args(cls):
        return {}


@POLICY_LOSS_FN.register_module("needs_returns")
class NeedsReturns(Unmasked):
    def __call__(self, logprob, returns, **kwargs):
        return (logprob * returns).sum(), {}


POLICY_LOSS_FN._default_mapping["moved"] = "trinity.algorithm.nowhere.Moved"
"""
ADDED = {"policy/unmasked", "policy/needs_returns", "policy/moved"}

# Numbers worked out on paper, through the adapter's drivers.
FIGURES = """
from types import SimpleNamespace
import torch

def call(name, fields, output="loss", micro_batches=1, **settings):
    target = suite.subject(f"trinity/{name}").target
    settings = {key: option.default for key, option in target.options.items()} | settings
    batch = SimpleNamespace(**{key: torch.as_tensor(x) for key, x in fields.items()})
    if target.run:
        return target.run(batch, settings)[output].tolist()
    batch.logp.requires_grad_()
    loss = target.run_step([[batch] * micro_batches], settings)[output]
    return [loss.item(), *torch.autograd.grad(loss, batch.logp)[0].flatten().tolist()]

tokens = {
    "logp": [[-1.0] * 3],
    "old_logp": -1 - torch.tensor([[1.5, 1.1, 0.5]]).log(),
    "advantages": [[1.0, 1.0, -1.0]],
    "mask": [[True] * 3],
}
drifted = tokens | {"old_logp": [[-0.1] * 3]}
fallback = {"fallback_to_policy_gradient": True}
masking = {"enable_sequence_masking": True}
pairs = {"logp": [[-1.0], [-3.0], [-5.0], [-3.0]], "ref_logp": [[-3.0]] * 4, "mask": [[True]] * 4}
hole = {"token_rewards": [[0.0, 0, 1]], "values": [[0.5, 9, 0.25]], "mask": [[True, False, True]]}
groups = {"rewards": [1.0, 1.0, 0.0, 2.0], "group": [0, 0, 1, 1], "mask": [[True]] * 4}
found["figures"] = {
    "ppo": call("policy/ppo", tokens),
    "fallback": call("policy/ppo", tokens, **fallback),
    "fallback, drifted": call("policy/ppo", drifted, **fallback, **masking),
    "twice": call("policy/ppo", tokens, micro_batches=2),
    "dpo": call("policy/dpo", pairs, beta=1.0),
    "gae": call("advantage/ppo", hole, "returns", lam=0.5),
    "skipping": call("advantage/grpo", groups, "advantages", std_threshold=0.0,
                     duplicate_experiences=True),
}
"""

SEARCHED = ("policy/dpo", "policy/sapo", "policy/unmasked", "policy/moved", "advantage/ppo")


@pytest.fixture(scope="module")
def pin(tmp_path_factory):
    plugin = tmp_path_factory.mktemp("plugin") / "own_losses.py"
    plugin.write_text(PLUGIN)
    return run_release("trinity", SEARCHED, plugins=[plugin], after=FIGURES)


@pytest.fixture(scope="module")
def figures(pin):
    return pin.figures


def test_ppo_clips_two_of_three_tokens(figures):
    assert figures["ppo"] == pytest.approx([-0.5, 0, -1.1 / 3, 0], abs=1e-6)


def test_the_fallback_is_reinforce_whatever_the_old_log_probs_and_the_sequence_mask(figures):
    assert figures["fallback"] == pytest.approx([-1 / 3, -1 / 3, -1 / 3, 1 / 3])
    assert figures["fallback, drifted"] == figures["fallback"]


def test_the_same_rows_twice_in_two_micro_batches_double_the_loss(figures):
    assert figures["twice"][0] == pytest.approx(-1.0)


def test_dpo_lets_the_margins_of_two_pairs_cancel(figures):
    assert figures["dpo"][0] == pytest.approx(0.6931, abs=1e-4)


def test_gae_bootstraps_from_a_masked_value(figures):
    assert figures["gae"][0][0] == pytest.approx(4.8125)


def test_a_duplicated_group_keeps_its_advantages(figures):
    expected = [0, 0, -(0.5**0.5), 0.5**0.5]
    assert [row[0] for row in figures["skipping"]] == pytest.approx(expected, abs=1e-5)


def test_every_entry_that_trinity_ships_has_a_reference(pin):
    shipped = [entry for entry in pin.coverage if entry["name"] not in ADDED]
    kinds = Counter(entry["name"].partition("/")[0] for entry in shipped)
    assert kinds == {"policy": 15, "kl": 7, "entropy": 3, "advantage": 18}
    assert {entry["level"] for entry in shipped} == {"reference"}


def test_a_loss_with_an_unknown_input_is_left_out_with_the_reason(pin):
    (entry,) = (entry for entry in pin.coverage if entry["name"] == "policy/needs_returns")
    assert entry["level"] == "none"
    assert "it takes returns" in entry["reason"]


def test_an_entry_that_does_not_import_gives_error_for_its_own_target_alone(pin):
    assert unfit(pin) == {"trinity/policy/moved"}


def test_a_loss_that_a_user_registers_gets_the_laws(pin):
    assert [finding["checks"] for finding in findings_of(pin, "policy/unmasked")] == [["padding"]]


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("policy/dpo", "count as one pair"),
        ("policy/dpo", "number of micro-batches"),
        ("policy/sapo", "detached gate"),
        ("advantage/ppo", "across a hole"),
    ],
)
def test_the_search_finds_and_names_a_fault(pin, target, words):
    assert any(words in (finding["diagnosis"] or "") for finding in findings_of(pin, target))


def test_gae_is_right_with_the_default_gamma_and_lambda(pin):
    found = findings_of(pin, "advantage/ppo")
    needed = [settings for each in found for settings in (each["settings"], *each["also_with"])]
    assert {name for settings in needed for name in settings} == {"gamma", "lam"}
    assert {} not in needed
