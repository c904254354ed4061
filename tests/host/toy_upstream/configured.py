import torch

DEFAULTS = {
    "loss.low": 0.2,
    "loss.high": 0.2,
    "loss.mean": "tokens",
    "loss.spare": 1.0,
    "engine": "plain",
    "name": "run",
}


def loss(batch, low, high, mean, spare):
    if mean not in ("tokens", "slots"):
        raise ValueError(f"no mean {mean}")
    ratio = (batch.logp - batch.old_logp)[batch.mask].clamp(max=20).exp()
    advantages = batch.advantages[batch.mask]
    terms = -torch.min(ratio * advantages, ratio.clamp(1 - low, 1 + high) * advantages)
    return terms.sum() / max(len(terms) if mean == "tokens" else batch.mask.numel(), 1)
