"""Targets that leave something behind, each followed by one that would notice."""

import os
from pathlib import Path

import torch

import rlparity
from rlparity.references import BehaviourCloning

cloning = rlparity.target(BehaviourCloning(aggregation="token_mean"))
HOARD = []


def mean(batch):
    return -batch.logp.where(batch.mask, 0).sum() / batch.mask.sum().clamp(min=1)


@cloning
def careless(batch):
    torch.set_default_dtype(torch.bfloat16)
    torch.set_anomaly_enabled(True)
    if "OWN_PROCESS" in os.environ:
        HOARD.append(bytes(1000))
        Path("pid").write_text(str(os.getpid()))
    return mean(batch)


@cloning
def innocent(batch):
    assert not torch.is_anomaly_enabled()
    assert not HOARD
    if "OWN_PROCESS" in os.environ:
        assert not Path("/proc", Path("pid").read_text()).exists(), "its memory is still held"
    total = torch.zeros(())
    total += mean(batch)
    return total
