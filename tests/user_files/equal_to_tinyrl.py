import torch

import rlparity


def ppo(batch, clip):
    ratio, gain = (batch.logp - batch.old_logp)[batch.mask].exp(), batch.advantages[batch.mask]
    return -torch.min(ratio * gain, ratio.clamp(1 - clip, 1 + clip) * gain).mean()


@rlparity.target(rlparity.equal_to("tinyrl/ppo", clip=0.1))
def same(batch):
    return ppo(batch, 0.1)


@rlparity.target(rlparity.equal_to("tinyrl/ppo"))
def other(batch):
    return ppo(batch, 0.1)
