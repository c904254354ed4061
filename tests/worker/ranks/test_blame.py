"""An exception is the upstream's only if its own code raised it, for a reason of its own."""

import pytest

from rlparity.worker.ranks.blame import describe_raised

UPSTREAM = """
def step(engine):
    return engine.generate(1)

def divide(engine):
    return 1 / 0

def wants_a_gpu(engine):
    raise RuntimeError("Torch not compiled with CUDA enabled")

def wants_more_memory(engine):
    import torch
    torch.empty(2**60, dtype=torch.uint8)
"""
STAND_INS = """
class Lacking: ...

class Crashing:
    def generate(self, count):
        raise IndexError
"""


def module(name, source):
    names = {"__name__": name}
    exec(source, names)
    return names


@pytest.mark.parametrize(
    ("function", "stand_in", "theirs"),
    [
        ("divide", "Lacking", True),
        ("step", "Lacking", False),
        ("step", "Crashing", False),
        ("wants_a_gpu", "Lacking", False),
        ("wants_more_memory", "Lacking", False),
    ],
)
def test_whose_fault(function, stand_in, theirs):
    engine = module("rlparity.adapters.toy", STAND_INS)[stand_in]()
    with pytest.raises((ArithmeticError, AttributeError, IndexError, RuntimeError)) as caught:
        module("toyrl.trainer", UPSTREAM)[function](engine)
    assert describe_raised(caught.value).is_the_upstreams({"toyrl"}) is theirs


def test_what_gloo_raises_is_a_failed_collective_and_no_finding():
    source = "def wait():\n    raise RuntimeError('a view is being modified inplace')"
    with pytest.raises(RuntimeError) as caught:
        module("torch.distributed.distributed_c10d", source)["wait"]()
    assert describe_raised(caught.value).in_collective


@pytest.mark.parametrize(
    ("outer", "inner", "stage"),
    [
        ("compute_advantage", "fetch", "advantages"),
        ("compute_loss", "forward", "log-probs"),
        ("train_batch", "policy_loss", "loss"),
        ("train", "prepare_micro_batches", "accumulation"),
        ("train", "set_up", None),
    ],
)
def test_the_innermost_telling_name_gives_the_stage(outer, inner, stage):
    source = f"def {inner}():\n    raise KeyError\ndef {outer}():\n    {inner}()"
    with pytest.raises(KeyError) as caught:
        module("toyrl.trainer", source)[outer]()
    assert describe_raised(caught.value).stage == stage
