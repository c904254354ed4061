"""Numbers worked out on paper, through the adapter's drivers and the real Trinity-RFT."""

import json

import pytest
from live import run_in_overlay

pytestmark = pytest.mark.live

SCRIPT = """
import json
from types import SimpleNamespace

import torch
from trinity.algorithm import POLICY_LOSS_FN, PolicyLossFn

from rlparity.adapters.trinity import catalogue
from rlparity.api import Release


@POLICY_LOSS_FN.register_module("needs_returns")
class NeedsReturns(PolicyLossFn):
    def __call__(self, logprob, returns, **kwargs):
        return (logprob * returns).sum(), {}

    @classmethod
    def default_args(cls):
        return {}


POLICY_LOSS_FN._default_mapping["moved"] = "trinity.algorithm.nowhere.Moved"
listed = catalogue(Release(name="trinity", version="0.6.0", number=(0, 6, 0)))


def call(name, fields, output="loss", micro_batches=1, **settings):
    target = listed.targets[f"trinity/{name}"]()
    settings = {key: option.default for key, option in target.options.items()} | settings
    batch = SimpleNamespace(**{key: torch.as_tensor(x) for key, x in fields.items()})
    if target.run:
        return target.run(batch, settings)[output].tolist()
    batch.logp.requires_grad_()
    loss = target.run_step([[batch] * micro_batches], settings)[output]
    return [loss.item(), *torch.autograd.grad(loss, batch.logp)[0].flatten().tolist()]


def builds(builder):
    try:
        return builder()
    except ImportError:
        return None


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
built = {name: builds(builder) for name, builder in listed.targets.items()}
print(json.dumps({
    "ppo": call("policy/ppo", tokens),
    "fallback": call("policy/ppo", tokens, **fallback),
    "fallback, drifted": call("policy/ppo", drifted, **fallback, **masking),
    "twice": call("policy/ppo", tokens, micro_batches=2),
    "dpo": call("policy/dpo", pairs, beta=1.0),
    "gae": call("advantage/ppo", hole, "returns", lam=0.5),
    "skipping": call("advantage/grpo", groups, "advantages", std_threshold=0.0,
                     duplicate_experiences=True),
    "registered": listed.registered,
    "left out": listed.left_out,
    "broken": [name for name, target in built.items() if target is None],
    "covered": [name for target in built.values() if target for name in target.covers],
}))
"""


@pytest.fixture(scope="module")
def seen():
    return json.loads(run_in_overlay("trinity", SCRIPT).splitlines()[-1])


def test_ppo_clips_two_of_three_tokens(seen):
    assert seen["ppo"] == pytest.approx([-0.5, 0, -1.1 / 3, 0], abs=1e-6)


def test_the_fallback_is_reinforce_whatever_the_old_log_probs_and_the_sequence_mask(seen):
    assert seen["fallback"] == pytest.approx([-1 / 3, -1 / 3, -1 / 3, 1 / 3])
    assert seen["fallback, drifted"] == seen["fallback"]


def test_the_same_rows_twice_in_two_micro_batches_double_the_loss(seen):
    assert seen["twice"][0] == pytest.approx(-1.0)


def test_dpo_lets_the_margins_of_two_pairs_cancel(seen):
    assert seen["dpo"][0] == pytest.approx(0.6931, abs=1e-4)


def test_gae_bootstraps_from_a_masked_value(seen):
    assert seen["gae"][0][0] == pytest.approx(4.8125)


def test_a_duplicated_group_keeps_its_advantages(seen):
    expected = [0, 0, -(0.5**0.5), 0.5**0.5]
    assert [row[0] for row in seen["skipping"]] == pytest.approx(expected, abs=1e-5)


def test_every_entry_that_trinity_ships_is_a_target(seen):
    shipped = set(seen["registered"]) - {"policy/needs_returns", "policy/moved"}
    kinds = [name.partition("/")[0] for name in shipped]
    counts = {kind: kinds.count(kind) for kind in kinds}
    assert counts == {"policy": 15, "kl": 7, "entropy": 3, "advantage": 18}
    assert set(seen["covered"]) == shipped


def test_a_loss_with_an_unknown_input_is_left_out_with_the_reason(seen):
    assert list(seen["left out"]) == ["policy/needs_returns"]
    assert "returns" in seen["left out"]["policy/needs_returns"]


def test_an_entry_that_does_not_import_breaks_its_own_target_alone(seen):
    assert seen["broken"] == ["trinity/policy/moved"]
