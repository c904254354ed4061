"""A user's plugin, with a faulty loss and a faulty advantage."""

from verl.trainer.ppo.core_algos import register_adv_est, register_policy_loss


@register_policy_loss("Local_Mean")
def local_mean(old_log_prob, log_prob, advantages, response_mask, **unused):
    return -(log_prob * advantages)[response_mask].mean(), {}


@register_adv_est("per_slot")
def per_slot(token_level_rewards, response_mask, **unused):
    advantages = token_level_rewards.mean(-1, keepdim=True) * response_mask
    return advantages, advantages
