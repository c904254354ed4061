"""BCLoss and its mask, on a policy of torchrl's own parts and without the adapter."""

import json
from pathlib import Path

import pytest
from live import run_in_overlay

BESIDE = Path(__file__).with_name("beside")

WITH_MASK = [
    pytest.param("torchrl", marks=pytest.mark.live),
    pytest.param("torchrl==0.14.0", marks=pytest.mark.history),
]


def measured(release):
    """For each input, the loss followed by its gradient."""
    return json.loads(run_in_overlay(release, BESIDE / "masked_cloning.py").splitlines()[-1])


@pytest.mark.parametrize("release", WITH_MASK)
def test_a_mask_selects_the_real_steps(release):
    results = measured(release)
    assert results["subset"] != pytest.approx(results["no mask"], abs=1e-2)
    for key in ("collector", "shifted"):
        assert results[key]["all true"] == pytest.approx(results["no mask"], abs=1e-5)
        assert results[key]["partial"] == pytest.approx(results["subset"], abs=1e-5)
        assert not any(results[key]["all false"])


@pytest.mark.history
def test_the_mask_was_ignored_in_0_13_3():
    results = measured("torchrl==0.13.3")
    assert results["collector"]["partial"] == results["no mask"]
    assert results["collector"]["all false"] == results["no mask"]
