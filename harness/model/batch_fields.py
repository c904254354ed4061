"""The fields of a saved batch, and the names that training frameworks give them."""

from dataclasses import dataclass
from typing import Literal

FORMAT_KEY, FORMAT = "rlparity_batch", 1
"""In the metadata of a file that `save_batch` wrote."""


@dataclass(frozen=True)
class SavedField:
    axis: Literal["slot", "row"]
    aliases: tuple[str, ...] = ()
    """A nested key is written with dots."""


FIELDS = {
    "mask": SavedField(
        "slot",
        (
            "response_mask",
            "completion_mask",
            "action_mask",
            "loss_mask",
            "masks.all_assistant_mask",
        ),
    ),
    "logp": SavedField(
        "slot", ("log_prob", "log_probs", "logprob", "per_token_logps", "trainer_logprobs")
    ),
    "old_logp": SavedField(
        "slot",
        (
            "old_log_prob",
            "old_log_probs",
            "old_logprob",
            "old_logps",
            "old_per_token_logps",
            "old_action_log_probs",
            "inference_logprobs",
            "sample_log_prob",
            "log_probs.full",
        ),
    ),
    "ref_logp": SavedField(
        "slot",
        (
            "ref_log_prob",
            "ref_log_probs",
            "ref_logprob",
            "ref_logprobs",
            "ref_per_token_logps",
            "base_action_log_probs",
            "ref_log_probs.full",
        ),
    ),
    "rollout_logp": SavedField(
        "slot", ("rollout_log_prob", "rollout_log_probs", "sampling_per_token_logps")
    ),
    "advantages": SavedField("slot", ("advantage",)),
    "entropy": SavedField("slot", ("entropys", "entropies")),
    "rewards": SavedField("row", ("reward",)),
    "group": SavedField("row", ("uid",)),
    "token_rewards": SavedField("slot", ("token_level_rewards", "token_level_reward")),
    "values": SavedField("slot"),
    "new_values": SavedField("slot", ("vpreds",)),
    "returns": SavedField("slot"),
    "kl": SavedField("slot"),
    "sum_pi_squared": SavedField("slot"),
    "greedy_rewards": SavedField("row", ("reward_baselines",)),
}
LOG_PROBS = ("logp", "old_logp", "ref_logp", "rollout_logp")
EITHER_POLICY = ("action_log_probs", "logprobs")
"""The sampling policy's in a stored experience, and the trained one's inside a loss."""
LAST_RESORT_MASKS = ("attention_mask", "masks.all_attention_mask")
TOOL_MASK = "tool_mask"
"""False on a tool's output, which is left out of the mask."""

_CONTAINERS = ("batch.", "non_tensor_batch.", "next.")
_MEANINGS = {alias: name for name, spec in FIELDS.items() for alias in (name, *spec.aliases)}
_MEANINGS |= dict.fromkeys(EITHER_POLICY, "either_policy")
_MEANINGS |= dict.fromkeys(LAST_RESORT_MASKS, "last_resort_mask") | {TOOL_MASK: TOOL_MASK}


def meaning_of(key: str) -> str | None:
    """A name of FIELDS, "either_policy", "last_resort_mask" or TOOL_MASK."""
    for container in _CONTAINERS:
        key = key.removeprefix(container)
    return _MEANINGS.get(key)
