"""Steps whose ranks go wrong, and one that notes what its processes have open."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import psutil
import torch
import torch.distributed as dist

import rlparity
from rlparity.references import Reinforce

on_two_ranks = rlparity.step(Reinforce(aggregation="token_sum"), ranks=2)


@on_two_ranks
def dies(model, rollouts):
    if dist.get_rank() == 1:
        print("out of memory", file=sys.stderr, flush=True)
        os.kill(os.getpid(), signal.SIGKILL)
    dist.barrier()


@on_two_ranks
def hangs(model, rollouts):
    if dist.get_rank() == 1:
        time.sleep(600)
    dist.barrier()


@on_two_ranks
def disagrees(model, rollouts):
    dist.all_reduce(torch.zeros(4 + 400 * dist.get_rank()))


@on_two_ranks
def raises_in_one_rank(model, rollouts):
    if dist.get_rank() == 1:
        raise KeyError("no such shard")
    dist.barrier()


@on_two_ranks
def sound(model, rollouts):
    for each in rollouts:
        logits = model(torch.cat([each.prompt, each.response])[None]).logits[0]
        policy = torch.distributions.Categorical(logits=logits[len(each.prompt) - 1 : -1])
        (-(each.advantages * policy.log_prob(each.response))[each.mask].sum()).backward()
    for parameter in model.parameters():
        dist.all_reduce(parameter.grad)
    own = psutil.Process()
    hosts = [each.laddr.ip for one in (own, own.parent()) for each in one.net_connections()]
    Path(f"hosts-{own.pid}.json").write_text(json.dumps(hosts))
