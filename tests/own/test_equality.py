"""A claim to equal an upstream, with the user's file in one worker and the upstream in another."""

from dataclasses import replace
from pathlib import Path

import pytest
from in_process import outcomes, wrong
from live import check_in, worker_for
from script_runs import run_scripts

from rlparity.api import Release, equal_to, target
from rlparity.families import TOKENS
from rlparity.host.upstreams.environments import Environment
from rlparity.model.requests import UpstreamSource
from rlparity.model.targets import Upstream

FOLDER = Path(__file__).with_name("equality")
RELEASE = Release(name="toy", version="1.0", number=(1, 0))
TOY = Environment(
    source=UpstreamSource(release=RELEASE, adapter="toy_upstream", packages=[]), paths=[FOLDER]
)


@pytest.fixture(scope="module")
def check():
    with worker_for(FOLDER / "own.py", lambda _: TOY) as worker:
        yield lambda name, **plan: check_in(worker, f"own/{name}", **plan)


def compared(checked):
    return [outcomes(checked)[name] for name in ("value", "gradient", "twin")]


def reasons(checked):
    assert set(outcomes(checked).values()) == {"error"}
    return checked.results[0].reason


def test_an_equal_loss_passes_without_the_upstreams_clamp(check):
    checked = check("unclamped")
    assert compared(checked) == ["pass"] * 3
    assert not wrong(checked)
    assert checked.info.claims[0].basis == "it claims to equal toy/ppo 1.0 with clip=0.3"


def test_a_difference_is_shrunk_and_diagnosed(check):
    (finding,) = wrong(check("halved"))
    assert finding.checks == ["value", "gradient", "twin"]
    assert "0.5" in finding.diagnosis
    assert "through toy/ppo it gives" in finding.summary
    assert finding.witness.tokens == 1


def test_without_a_reference_a_gradient_alone_is_still_told_apart(check):
    checked = check("halved_gradient")
    assert compared(checked) == ["not_applicable", "not_applicable", "fail"]
    assert [(f.witness.aspect, f.witness.tokens) for f in wrong(checked)] == [("gradient", 1)]


def test_the_real_upstream_decides_where_it_departs_from_its_reference(check):
    copy = check("doubled")
    assert compared(copy) == ["not_applicable", "not_applicable", "pass"]
    assert outcomes(check("not_doubled"))["twin"] == "fail"


def test_a_departure_that_only_a_drawn_case_meets_is_not_blamed_on_the_copy(check):
    recipes = [replace(TOKENS.recipes[0], width=77)]
    checked = check("odd", recipes=recipes)
    assert compared(checked) == ["not_applicable", "not_applicable", "pass"]
    assert [finding.checks for finding in wrong(checked)] == [["padding"]]


def test_the_upstreams_choice_on_empty_rows_binds(check):
    (finding,) = wrong(check("unlike_on_empty_rows"))
    assert finding.diagnosis.startswith("Leaves empty rows out")


@pytest.mark.parametrize("name", ["skips_empty_rows", "counts_empty_rows"])
def test_nothing_is_compared_where_the_upstream_is_not_finite(check, name):
    checked = check(name)
    assert compared(checked) == ["pass"] * 3


@pytest.mark.parametrize("name", ["by_slot", "centred", "weighted"])
def test_other_shapes_and_an_adapters_own_fields(check, name):
    assert outcomes(check(f"same_{name}"))["twin"] == "pass"
    off = check(f"larger_{name}")
    assert outcomes(off)["twin"] == "fail"


def test_each_output_has_its_own_upstream(check):
    checked = check("two_outputs")
    assert [finding.output for finding in wrong(checked)] == ["wide"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("misspelt", "no target toy/pop. Did you mean toy/ppo?"),
        ("unknown_setting", "no setting 'eps'. It has clip."),
        ("word_for_a_number", "with these settings toy/ppo raises TypeError"),
        ("negative_clip", "is not defined with these settings"),
    ],
)
def test_a_claim_that_names_nothing_real_is_an_error(check, name, message):
    assert message in reasons(check(name))


def test_an_unavailable_upstream_is_an_error_with_its_reason():
    missing = Upstream(name="toy", version="1.0", status="unavailable", reason="no such index")
    with worker_for(FOLDER / "own.py", lambda _: missing) as worker:
        checked = check_in(worker, "own/halved")
    assert reasons(checked) == "toy 1.0 is unavailable: no such index"
    assert checked.unavailable == [missing]


def test_an_upstream_that_dies_midway_is_no_finding(check):
    checked = check("outliving")
    assert reasons(checked).startswith(
        "cannot compare with toy/dying: the worker process was killed"
    )
    assert not checked.findings


def test_a_version_goes_to_the_host_with_the_upstreams_name():
    assert equal_to("Toy/PPO == v1.1").upstream == "toy==v1.1"


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (lambda: equal_to("toy"), "takes a target's id"),
        (lambda: equal_to("toy/ppo=="), "takes a target's id"),
        (lambda: equal_to("toy/ppo", clip=[0.2]), "clip must be a number"),
        (lambda: target("toy/ppo"), "write rlparity.equal_to"),
        (lambda: target(equal_to("toy/ppo"), exempt={"twin": "slow"}), "equal_to needs it"),
    ],
)
def test_a_malformed_claim_is_refused_where_it_is_written(state, message):
    with pytest.raises((TypeError, ValueError), match=message):
        state()


def test_the_script_holds_the_upstreams_numbers_and_passes_once_the_loss_is_mended(check):
    script = wrong(check("clipped_too_high", illustrate=True))[0].script
    assert run_scripts([script], cwd=Path.cwd())[0].error.startswith("AssertionError")
    assert run_scripts([script], cwd=Path.cwd(), FIXED="1")[0].error is None
