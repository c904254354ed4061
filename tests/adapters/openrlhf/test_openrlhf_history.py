from functools import cache

import pytest
from release_runs import search

pytestmark = pytest.mark.history

FIXED = [
    ("policy/ppo", "finite", "0.10.2", "0.10.3"),
    ("policy/ppo", "split", "0.10.3", "0.10.4"),
    ("utils/masked_normalize", "value", "0.10.4", "0.11.0"),
]
STILL_IN_THE_PIN = dict.fromkeys(
    ["advantage/gae", "advantage/reinforce", "correction/gspo"], "reference"
)
BEFORE_0_11 = STILL_IN_THE_PIN | {"utils/masked_normalize": "runs"}
# Flags without sections; with them; counts over the whole step; the last with named corrections.
DEPARTING = dict.fromkeys(["0.10.0", "0.10.2", "0.10.4"], BEFORE_0_11)
DEPARTING["0.11.1"] = STILL_IN_THE_PIN


@cache
def release(version):
    targets = sorted({target for target, _, *versions in FIXED if version in versions})
    return search(f"openrlhf=={version}", targets, sweep=version in DEPARTING)


@pytest.mark.parametrize(("target", "check", "faulty", "fixed"), FIXED)
def test_a_fault_is_found_and_then_gone(target, check, faulty, fixed):
    assert release(faulty).failing(target, check) != []
    assert release(fixed).failing(target, check) == []


@pytest.mark.parametrize("version", DEPARTING)
def test_in_every_era_only_the_faulty_targets_depart_from_their_claims(version):
    found = release(version)
    assert found.unfit == set()
    assert {entry.level for entry in found.coverage} == {"reference"}
    assert found.departing == DEPARTING[version]
