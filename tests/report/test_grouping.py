"""One cause is one item, and the largest comes first."""

import json

from markdown_it import MarkdownIt
from sample_runs import LINE, PADDED, finding, hostile_run, impact, mixed_run, run_of

from rlparity.model.findings import Line
from rlparity.report import bug_report
from rlparity.report.files import write_reports
from rlparity.report.grouping import group_findings

ELSEWHERE = Line(file="alpha/other.py", number=3, code="return terms.mean()")


def targets_by_cause(*findings):
    return [[f.target for f in group.findings] for group in group_findings(run_of([*findings]))]


def test_findings_with_one_cause_are_one_group_led_by_the_simplest():
    groups = group_findings(mixed_run())
    assert [f.target for f in groups[0].findings] == ["alpha/kl", "alpha/entropy"]
    standings = ["failing", "reported", "reported", "outside", "accepted"]
    assert [group.standing for group in groups] == standings


def test_an_accepted_finding_is_not_grouped_with_a_new_one_of_the_same_cause():
    both = [finding("a/x", diagnosis=PADDED, accepted=True), finding("a/y", diagnosis=PADDED)]
    groups = group_findings(run_of(both))
    assert [(g.standing, g.first.target) for g in groups] == [
        ("failing", "a/y"),
        ("accepted", "a/x"),
    ]


def test_an_ignored_setting_leads_what_differs_only_under_it_and_not_another_such_setting():
    def under_both(diagnosis, check):
        settings = {"margin": True, "scale": 2.0}
        return finding("a/x", diagnosis=diagnosis, checks=[check], settings=settings)

    found = [under_both("Takes margins as 0.", "value"), under_both("No margin.", "effect")]
    groups = group_findings(run_of([*found, under_both("No scale.", "effect")]))
    assert {g.headline: len(g.findings) for g in groups} == {"No margin.": 2, "No scale.": 1}


def test_the_line_decides_and_not_the_sentence():
    assert targets_by_cause(
        finding("a/x", diagnosis=PADDED, line=LINE),
        finding("a/y", line=LINE),
        finding("a/z", diagnosis=PADDED, line=ELSEWHERE),
    ) == [["a/x", "a/y"], ["a/z"]]


def test_with_no_line_and_no_diagnosis_other_settings_make_another_cause():
    needs = {"a/x": {"reset": 1}, "a/y": {"reset": 2}, "a/z": {"shifted": True}}
    found = [finding(id, settings=own, location="a.py, GAE") for id, own in needs.items()]
    assert targets_by_cause(*found) == [["a/x", "a/y"], ["a/z"]]


def test_so_do_those_that_switch_their_targets_on():
    needs = {"a/x": {"level": "seq"}, "a/y": {"level": "seq", "gating": "kl"}}
    found = [finding(id, requires=own, location="a.py, Loss") for id, own in needs.items()]
    assert targets_by_cause(*found) == [["a/x"], ["a/y"]]


def test_callers_of_one_faulty_helper_are_one_cause():
    callers = [
        finding(f"a/{n}", "split", line=Line(file="a.py", number=n, code=""), inner_line=LINE)
        for n in (1, 2)
    ]
    (group,) = group_findings(run_of(callers))
    assert group.line == LINE


def test_a_turn_comes_before_a_factor_and_that_before_what_does_not_occur():
    assert targets_by_cause(
        finding("a/rare", impact=impact(None, None, shows_on=0)),
        finding("a/factor", impact=impact(4.0, 1.0)),
        finding("z/turn", impact=impact(1.0, 0.5)),
        finding("a/fragile", "ties", impact=impact(9.0, 0.0)),
    ) == [["z/turn"], ["a/factor"], ["a/rare"], ["a/fragile"]]


def test_the_findings_that_need_least_label_their_cause():
    off = finding("a/b", line=LINE, requires={"coefficient": 1.0})
    assert targets_by_cause(off, finding("a/longer", line=LINE)) == [["a/longer", "a/b"]]


def test_notes_of_one_kind_fold_into_one_item():
    notes = [finding(f"{name}/x", check) for name in "ab" for check in ("validation", "detach")]
    assert targets_by_cause(*notes) == [["a/x", "b/x"]] * 2


def test_the_json_has_every_finding_in_exactly_one_cause(tmp_path):
    write_reports(mixed_run(), tmp_path)
    result = json.loads((tmp_path / "result.json").read_text())
    listed = [id for cause in result["causes"] for id in cause["findings"]]
    assert sorted(listed) == sorted(each["id"] for each in result["findings"])
    worst = result["causes"][0]
    assert worst == {
        "id": worst["id"],
        "title": PADDED,
        "severity": "wrong",
        "findings": listed[:2],
    }
    assert (tmp_path / "causes" / f"{worst['id']}.md").is_file()
    write_reports(run_of([]), tmp_path)
    assert list((tmp_path / "causes").iterdir()) == []


def test_a_bug_report_has_all_that_a_maintainer_asks_for():
    group = group_findings(mixed_run())[0]
    text = bug_report.render(group, mixed_run())
    assert text.startswith(f"# alpha 1.0, kl: {PADDED}")
    for part in ("`alpha/losses.py:12`", "`k3`", "arXiv 2402.03300", "cosine 0.9800"):
        assert part in text
    assert f"```diff\n{group.first.remedy.patch}```" in text
    assert f"```python\n{group.first.script}```" in text


def test_foreign_text_stays_text_in_a_bug_report():
    text = bug_report.render(group_findings(hostile_run())[0], hostile_run())
    tokens = MarkdownIt("commonmark").parse(text)
    kinds = {each.type for token in tokens for each in [token, *(token.children or [])]}
    assert not kinds & {"html_inline", "html_block", "link_open"}
