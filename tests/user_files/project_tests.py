"""A project's test file. EQUAL_TO in the environment changes the claim, and FACTOR one loss."""

import os
import unittest.mock

import pytest
import torch

import rlparity
from rlparity.references import Reinforce

EQUAL_TO = os.environ.get("EQUAL_TO")
CLAIM = rlparity.equal_to(EQUAL_TO) if EQUAL_TO else Reinforce(aggregation="token_mean")


def total(batch):
    return -(batch.advantages * batch.logp)[batch.mask].sum()


@rlparity.target(CLAIM)
def test_right(batch):
    with open("callers.txt", "a") as file:
        print(os.environ.get("PYTEST_XDIST_WORKER", os.getpid()), file=file)
    return total(batch) / batch.mask.sum()


@torch.enable_grad()
@rlparity.target(CLAIM)
def padded(batch):
    return total(batch) / batch.mask.numel()


alias = padded
anything = unittest.mock.Mock()


@pytest.mark.skip(reason="not today")
@rlparity.target(CLAIM)
def marked(batch):
    raise NotImplementedError


@pytest.fixture
def factor():
    return float(os.environ.get("FACTOR", 2))


def test_closure(factor):
    rlparity.assert_parity(lambda batch: factor * test_right(batch), CLAIM)
