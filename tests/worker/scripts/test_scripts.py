"""Each script fails while its fault is there, and passes once it is fixed."""

import ast
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
import torch
from in_process import check, subject_of
from live import environment_of, run_check
from release_runs import search
from sample_runs import HOSTILE
from script_runs import run_scripts
from user_files import USER_FILES

from rlparity.api import Option, Target, Twin
from rlparity.host.upstreams.spec import upstream_names
from rlparity.model.checks import CHECKS
from rlparity.model.requests import Release, UpstreamSource
from rlparity.worker.scripts.writer import write_script


@pytest.fixture(scope="module")
def users_findings():
    return run_check(USER_FILES / "one_of_each_kind.py", "--cases", 0).findings


@pytest.fixture(scope="module")
def tiny():
    """An upstream with what a user's target cannot have: settings, a twin and an optional mask."""
    folder = Path(__file__).with_name("tiny_upstream")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        import tiny_drivers

    target = Target(
        run=tiny_drivers.run,
        twins=[Twin("the loop", partial(tiny_drivers.other, "looped"))],
        options={"scale": Option(1.0, invalid=(-1.0,))},
        optional_mask=True,
    )
    release = Release(name="tiny", version="1.0", number=(1, 0))
    source = UpstreamSource(release=release, adapter="rlparity.adapters", packages=["tiny"])
    subject = replace(subject_of(target, "tiny/total"), source=source)
    findings = check(target, cases=0, name="tiny/total").findings
    return folder, subject, [replace(f, script=write_script(subject, f)) for f in findings]


def assert_each_fails_as_found(findings, endings):
    for finding, ending in zip(findings, endings, strict=True):
        raised = finding.witness.exhibits[-1].raised
        expected = "AssertionError"
        if raised and not raised.startswith("returns "):
            expected = raised.partition(":")[0]
        assert (ending.error or "passed").startswith(expected), (finding.script, ending)


def test_scripts_fail_with_the_fault_and_pass_without_it(users_findings, tiny):
    folder, _, upstreams_findings = tiny
    findings = users_findings + upstreams_findings
    # tests/host/cli/test_steps.py runs a layout's script, the history runs one of `steps`,
    # and `effect` has none.
    assert {check for each in findings for check in each.checks} == set(CHECKS) - {
        "layout",
        "effect",
        "steps",
    }
    aspects = {"value", "gradient", "exception", "input", "accepted"}
    assert {each.witness.aspect for each in findings} == aspects
    scripts = [each.script for each in findings]
    assert_each_fails_as_found(findings, run_scripts(scripts, PYTHONPATH=str(folder)))
    fixed = run_scripts(scripts, PYTHONPATH=str(folder), FIXED="1")
    assert {f.id: end.error for f, end in zip(findings, fixed, strict=True) if end.error} == {}


def test_foreign_text_changes_nothing_but_comments_and_strings(tiny):
    _, subject, (found, *_) = tiny

    def shape(text):
        exhibits = [replace(each, label=text) for each in found.witness.exhibits]
        witness = replace(found.witness, exhibits=exhibits)
        changed = replace(found, target=text, summary=text, location=text, witness=witness)
        script = write_script(subject, changed)
        assert script.replace("\n", "").isprintable()
        return [type(node) for node in ast.walk(ast.parse(script.encode()))]

    assert shape(f"coding: utf-7 {HOSTILE} \"\"\" '''\\") == shape("plain")


def test_a_driver_that_cannot_be_copied_is_reached_through_rlparity_and_says_so(tiny):
    _, subject, (found, *_) = tiny
    closure = replace(subject.target, run=lambda batch, settings: {"loss": torch.zeros(())})
    script = write_script(replace(subject, target=closure), found)
    assert "and rlparity (" in script.replace("\n#", "")
    assert '.targets["tiny/total"]()' in script


@pytest.mark.live
@pytest.mark.history
def test_the_script_for_torchrls_padded_kl_runs_without_rlparity():
    run = search("torchrl", ["grpo"], only_defaults=True, scripts_for=["grpo"])
    found = next(f for f in run.findings if f.output == "loss_kl_to_ref" and "padding" in f.checks)
    (ending,) = run_scripts([found.script], environment_of("torchrl"))
    assert ending.error == "AssertionError: the two calls differ"
    assert not ending.used_rlparity
    for exhibit in found.witness.exhibits:
        assert f"{exhibit.label}: {exhibit.observed.value}" in ending.output
    assert len(found.script.splitlines()) < 100
    assert [plot.x_label for plot in found.plots] == ["padded width", "round", "round"]


@pytest.mark.history
@pytest.mark.parametrize("name", upstream_names())
def test_every_script_of_a_pins_functions_shows_its_fault_without_rlparity(name):
    findings = run_check(name, "--no-steps").findings
    endings = run_scripts([each.script for each in findings], environment_of(name))
    assert_each_fails_as_found(findings, endings)
    assert not any(each.used_rlparity for each in endings)
