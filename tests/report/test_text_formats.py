"""The terminal, Markdown and JUnit."""

import io
import math
import re
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from rich.console import Console
from sample_runs import (
    PADDED,
    change,
    finding,
    hostile_run,
    hostile_upgrade,
    impact,
    mixed_run,
    run_of,
    upgrade_of,
)

from rlparity.model.checks import CHECKS
from rlparity.report import junit, markdown
from rlparity.report.grouping import group_findings
from rlparity.report.terminal import print_summary

CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e\ud800]")


def terminal(run, full=False, **options):
    console = Console(file=io.StringIO(), width=60, color_system=None, **options)
    print_summary(run, console, Path("out"), full)
    return console.file.getvalue()


def crowded_run():
    checks = ("value", "poison", "empty", "validation", "detach")
    return run_of(
        [
            finding(f"{name}/loss{n}", check, diagnosis=PADDED if check == "value" else None)
            for name in "abcdef"
            for n in range(20)
            for check in checks
        ]
    )


def test_the_terminal_gives_a_failing_finding_first_and_in_full():
    lines = terminal(mixed_run()).strip().splitlines()
    assert lines[0].startswith("wrong  alpha/kl  loss  (alpha 1.0")
    assert [line.strip() for line in lines[1:7]] == [
        PADDED,
        "The numbers of alpha/kl under padding.",
        "At alpha/losses.py:12: return penalty.mean()",
        "Occurs on 3 of 4 batches: gradient norm ×0.5, cosine 0.9800. It changes the direction.",
        "Cure: apply the patch in the report.",
        "The same cause in alpha/entropy.",
    ]
    assert f"Reproduce: python out/repro/{finding().id}.py" in lines[8]


def test_a_patch_does_not_speak_for_the_other_settings_of_its_finding():
    patched = next(each for each in mixed_run().findings if each.remedy.patch)
    wider = replace(patched, also_with=[{"aggregation": "sum"}])
    assert "other settings may need one of their own" in terminal(run_of([wider]), full=True)


def test_the_terminal_counts_accepted_findings_and_does_not_repeat_them():
    text = terminal(mixed_run())
    assert "beta/grpo" not in text
    assert "6 findings: 4 wrong, 1 fragile, 1 note; 1 accepted; 1 outside your profile." in text


@pytest.mark.parametrize("force_terminal", [False, True], ids=["log", "wrapped"])
@pytest.mark.parametrize("problems", [[], ["It broke.\n" * 3] * 40], ids=["complete", "incomplete"])
def test_hundreds_of_findings_fit_in_sixty_lines(force_terminal, problems):
    text = terminal(replace(crowded_run(), problems=problems), force_terminal=force_terminal)
    rows = sum(
        math.ceil(len(line) / 60) or 1 if force_terminal else 1 for line in text.splitlines()
    )
    assert 30 < rows <= 60
    assert "120 failing findings, from 6 causes." in text
    assert "add --full" in text


def test_a_flag_gives_every_cause():
    text = terminal(crowded_run(), full=True)
    assert text.count("Id: ") == len(group_findings(crowded_run()))
    assert "--full" not in text


def test_a_constant_factor_is_told_from_a_change_of_direction():
    text = terminal(run_of([finding(impact=impact(4.0, 1.0))]))
    assert "A constant factor: Adam hides it" in text
    assert "direction" not in text
    assert "No cure was found" in text


def test_a_finding_names_what_it_needs_beside_the_frameworks_defaults():
    assert "Only with kl_coeff=1.0." in terminal(run_of([finding(requires={"kl_coeff": 1.0})]))


def test_an_upgrade_folds_the_changes_of_one_target():
    alike = [change(id=f"change-{n}", settings={"epsilon": n}) for n in range(1, 9)]
    text = terminal(upgrade_of([*alike, change()]))
    assert text.count("The gradient of alpha/gspo differs.") == 1
    assert f"Id: {change().id}" in text
    assert "It also shows with epsilon=1, with epsilon=2" in text


@pytest.mark.parametrize("render", [terminal, markdown.render])
def test_what_did_not_run_is_said_with_its_reason(render):
    text = render(mixed_run())
    assert "Incomplete" in text
    assert "gamma v2: use --source" in text
    assert "runs of beta/dpo: hung" in text


@pytest.mark.parametrize("render", [terminal, markdown.render, junit.render])
@pytest.mark.parametrize("run", [run_of([], sound=["a/b"]), mixed_run(), upgrade_of([])])
def test_the_seed_is_always_given(render, run):
    assert "7341" in render(run)


@pytest.mark.parametrize("render", [terminal, markdown.render, junit.render])
def test_a_change_comes_with_its_impact_and_its_remedy(render):
    text = render(upgrade_of([change()]))
    assert "gradient norm ×1.75, cosine 0.8125" in text
    assert 'set mode="seq-mean"' in text


@pytest.mark.parametrize("render", [terminal, markdown.render])
def test_nothing_changed_says_what_was_compared_and_what_was_not(render):
    text = render(upgrade_of([]))
    assert "Nothing changed" in text
    assert "Compared 1 output of 1 target on 12 cases." in text
    assert "the option `fresh` exists only in 2.0" in text


def test_markdown_fits_a_comment_and_says_what_it_left_out():
    long = {"summary": "é" * 500}
    standings = [{}, {"accepted": True}, {"in_profile": False}, {"severity": "fragile"}]
    findings = [
        finding(f"{k}/{n}", diagnosis=f"{n} {'x' * 300}", **long, **standing)
        for k, standing in enumerate(standings)
        for n in range(200)
    ]
    text = markdown.render(run_of(findings, problems=["p" * 500] * 200))
    assert len(text.encode()) < 65_536
    assert text.count("more in report.html") == 5


def test_junit_fails_only_what_fails_the_run():
    root = ElementTree.fromstring(junit.render(mixed_run()))

    def cases(status):
        found = [case for case in root.iter("testcase") if case.find(status) is not None]
        return {(case.get("classname"), case.get("name")) for case in found}

    assert cases("failure") == {("alpha/kl", "padding"), ("alpha/entropy", "padding")}
    assert cases("error") == {("gamma", "available"), ("beta/dpo", "runs")}
    assert ("beta/grpo", "value") in cases("skipped")
    counts = [root.get(name) for name in ("tests", "failures", "errors", "skipped")]
    assert counts == [str(7 * len(CHECKS) + 2), "2", "2", "4"]


def test_junit_of_an_upgrade_has_a_case_for_an_unchanged_target():
    root = ElementTree.fromstring(junit.render(upgrade_of([change(), change("alpha/x", "added")])))
    assert [root.get(name) for name in ("tests", "failures", "skipped")] == ["3", "1", "1"]


@pytest.mark.parametrize("run", [hostile_run(), hostile_upgrade()], ids=["check", "upgrade"])
class TestForeignTextStaysText:
    @pytest.mark.parametrize("force_terminal", [False, True])
    def test_in_the_terminal(self, run, force_terminal):
        text = terminal(run, force_terminal=force_terminal)
        assert not CONTROLS.search(text)
        assert r"\x1b[31m" in text
        assert "[bold]b[/bold]" in text

    def test_in_junit(self, run):
        root = ElementTree.fromstring(junit.render(run).encode())
        assert "<script>alert(1)</script>" in next(root.iter("failure")).get("message")
        assert "]]>" in next(root.iter("failure")).text

    def test_in_markdown(self, run):
        text = markdown.render(run)
        page = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
        ours = {"h2", "h3", "p", "ul", "li", "strong", "code", "details", "summary"}
        assert set(re.findall(r"<(\w+)", page)) <= ours
        assert "&lt;script&gt;alert(1)&lt;/script&gt;" in page
        assert "@someone" not in re.sub("<code>.*?</code>", "", page)
        assert not CONTROLS.search(text)
