"""The pins' real steps under their default settings. The whole search is in `make history`."""

import pytest
from live import environment_of
from release_runs import search
from script_runs import run_scripts

pytestmark = pytest.mark.live


# By default verl's step runs in the test of the README's example.
@pytest.mark.parametrize(
    "name", [pytest.param("verl", marks=pytest.mark.history), "trl", "openrlhf", "prime-rl"]
)
def test_the_default_step_gives_the_references_gradient_however_it_is_split(name):
    found = search(name, ["step"], only_defaults=True)
    outcomes = found.outcomes("step")
    # Its busy cases have an entropy bonus, which TRL averages within each micro-batch.
    expected = [{"entropy_coef": 0.5}] if name == "trl" else []
    assert [each.settings for each in found.wrong()] == expected
    assert found.failing("step", "split") == expected
    assert {outcomes[check] for check in ("value", "gradient", "order")} == {"pass"}


def test_trinitys_gradient_grows_with_the_micro_batches():
    (finding,) = search("trinity", ["step/sft"], only_defaults=True).wrong()
    assert (finding.checks, finding.stage) == (["split"], "accumulation")
    assert "number of micro-batches" in finding.diagnosis


@pytest.mark.history
def test_the_script_of_trinitys_step_shows_its_fault():
    found = search("trinity", ["step/sft"], only_defaults=True, scripts_for=["step/sft"])
    (finding,) = found.wrong()
    (ending,) = run_scripts([finding.script], environment_of("trinity"))
    assert ending.error.startswith("AssertionError")
