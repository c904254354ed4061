import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from in_process import check, wrong
from live import environment_of
from quality.faulty_losses import FAULTY
from user_files import user_file

from rlparity.host.acceptance.accepted_file import Accepted, read_accepted, write_accepted
from rlparity.host.acceptance.rules import (
    judge_changes,
    judge_findings,
    pin_finding,
    stale_findings,
    with_stored,
)
from rlparity.host.cli.finish import exit_code
from rlparity.host.errors import WorkerFailed
from rlparity.host.project.project import load_project
from rlparity.host.runs.results import read_result
from rlparity.model.findings import Change, StoredCause
from rlparity.model.requests import Plan, Replayed
from rlparity.model.run import Comparison, Run
from rlparity.model.targets import Upstream
from rlparity.report.json_file import dumps

SAMPLE = Path(__file__).parents[1] / "samples" / "result-1.json"
RUN = read_result(SAMPLE)
DIAGNOSED = RUN.failing_findings()[0]
UNDIAGNOSED = replace(DIAGNOSED, diagnosis=None, causes=[])


def latest():
    return read_result(Path("reports/latest/result.json"))


def test_an_acceptance_holds_then_lapses_then_goes_stale(cli, write, monkeypatch):
    write("own.py", user_file("chosen_denominator.py"))

    def exit_with(denominator, seed):
        monkeypatch.setenv("DENOMINATOR", denominator)
        return cli("check", "own.py", "--cases", 2, "--seed", seed).code

    assert exit_with("slots", 1) == 1
    assert cli("accept", "own-padded-loss-value", "--reason", "We pad little.").code == 0
    assert exit_with("slots", 2) == 0
    (finding,) = [each for each in latest().findings if each.accepted]
    assert finding.acceptance == "We pad little."
    assert exit_with("twice the slots", 3) == 1
    assert exit_with("tokens", 4) == 0
    assert latest().stale == [finding.id]
    assert cli("accept", "--prune").code == 0
    assert load_project().accepted.finding == []


def judged(accepted, now, same_outputs=True):
    replayed = Replayed("fails", "", same_outputs)
    return judge_findings([now], [pin_finding(accepted, "known", None)], lambda _: replayed)[0]


@pytest.mark.parametrize(
    ("accepted", "now", "lapse"),
    [
        (DIAGNOSED, UNDIAGNOSED, "diagnosis no longer fits"),
        (DIAGNOSED, replace(DIAGNOSED, causes=[StoredCause(name="Other")]), "diagnosis no longer"),
        (UNDIAGNOSED, replace(UNDIAGNOSED, checks=["value", "order"]), "also fails order"),
        (replace(DIAGNOSED, severity="fragile"), DIAGNOSED, "was fragile and is now wrong"),
    ],
)
def test_an_acceptance_lapses_when_the_finding_is_no_longer_the_same(accepted, now, lapse):
    assert judged(accepted, accepted).accepted
    assert not judged(accepted, now).accepted
    assert lapse in judged(accepted, now).acceptance


def test_an_acceptance_lapses_when_its_witness_gives_other_outputs_or_none():
    def crash(_):
        raise WorkerFailed("killed")

    assert not judged(DIAGNOSED, DIAGNOSED, same_outputs=False).accepted
    (lost,) = judge_findings([DIAGNOSED], [pin_finding(DIAGNOSED, "known", None)], crash)
    assert not lost.accepted


def test_another_cause_does_not_take_the_id_of_an_accepted_one():
    def judge(finding, *entries, state="fails"):
        pinned = [pin_finding(each, "known", None) for each in entries]
        return judge_findings([finding], pinned, lambda _: Replayed(state, "", state == "fails"))[0]

    other = replace(DIAGNOSED, causes=[StoredCause(name="Other")])
    renamed = judge(other, DIAGNOSED)
    assert (renamed.id != DIAGNOSED.id, renamed.accepted) == (True, False)
    # It keeps the new id whether or not the old acceptance has been pruned.
    for entries in ([DIAGNOSED, renamed], [renamed]):
        again = judge(other, *entries)
        assert (again.id, again.accepted) == (renamed.id, True)
    assert judge(DIAGNOSED, renamed).id == DIAGNOSED.id
    assert judge(UNDIAGNOSED, UNDIAGNOSED, state="holds").id == renamed.id
    assert judge(UNDIAGNOSED, DIAGNOSED).id == DIAGNOSED.id


def needing(version, **settings):
    witness = replace(DIAGNOSED.witness, case=replace(DIAGNOSED.witness.case, settings=settings))
    name = "-".join(["found", *settings])
    return replace(DIAGNOSED, id=name, version=version, settings=settings, witness=witness)


def test_an_acceptance_follows_a_fault_that_turns_out_to_need_fewer_settings(cli, write):
    before = needing("1.0", level="sequence", bound=2)
    now = judged(before, needing("1.0", bound=2))
    assert (now.accepted, now.accepted_as) == (True, before.id)
    accepted, run = Accepted(format=1, finding=[pin_finding(before, "known", None)]), RUN
    run = replace(run, findings=[now])
    assert stale_findings(run, accepted) == []
    write_accepted(Path("rlparity-accepted.toml"), accepted)
    write("result.json", dumps(run))
    assert cli("accept", "--renew", "--from", "result.json").code == 0
    assert [(e.id, e.reason) for e in load_project().accepted.finding] == [(now.id, "known")]


@pytest.mark.parametrize(
    ("before", "now"),
    [
        (needing("1.0", level="sequence"), needing("1.1")),
        (needing("local", level="sequence"), needing("local")),
        (needing("1.0", level="sequence"), needing("1.0", bound=2)),
        (needing("1.0", level="sequence"), replace(needing("1.0"), output="another")),
    ],
)
def test_an_acceptance_does_not_cover_a_fault_that_may_have_spread(before, now):
    assert not judged(before, now).accepted


@pytest.mark.parametrize(
    ("checks", "same_outputs", "is_covered"),
    [
        (["value", "padding"], True, True),
        (["value", "padding"], False, False),
        (["padding"], True, False),
    ],
    ids=["the same fault", "other numbers", "a further check"],
)
def test_an_acceptance_follows_a_fault_that_a_drawn_case_shows_in_an_earlier_check(
    checks, same_outputs, is_covered
):
    witness = replace(UNDIAGNOSED.witness, check="padding")
    before = replace(UNDIAGNOSED, id="by-padding", version="local", checks=checks, witness=witness)
    now = judged(before, replace(before, id="by-value", checks=["value", "padding"]), same_outputs)
    assert (now.accepted, now.accepted_as) == (is_covered, before.id if is_covered else None)


def test_an_acceptance_whose_own_finding_is_there_covers_no_other():
    own, wider = needing("1.0", level="sequence"), needing("1.0")
    entries, replayed = [pin_finding(own, "known", None)], Replayed("fails", "", True)
    found = judge_findings([wider, own], entries, lambda _: replayed)
    assert [each.accepted for each in found] == [False, True]


def test_only_a_target_that_ran_makes_an_acceptance_stale():
    accepted = Accepted(format=1, finding=[pin_finding(DIAGNOSED, "known", None)])
    gone = replace(RUN, findings=[])
    crashed = [replace(result, outcome="error") for result in RUN.results]
    assert stale_findings(gone, accepted) == [DIAGNOSED.id]
    assert stale_findings(RUN, accepted) == []
    assert stale_findings(replace(gone, results=[]), accepted) == []
    assert stale_findings(replace(gone, results=crashed), accepted) == []


def test_any_reason_survives_and_earlier_entries_stay(cli):
    reason = 'It\'s "known"\\ \n[[finding]] é'
    other = RUN.findings[-1]
    assert cli("accept", other.id, "--reason", reason, "--from", SAMPLE).code == 0
    assert cli("accept", "-k", "padded", "--reason", "later", "--from", SAMPLE).code == 0
    entries = read_accepted(Path("rlparity-accepted.toml")).finding
    assert {each.id: each.reason for each in entries} == {other.id: reason, DIAGNOSED.id: "later"}


@pytest.mark.parametrize(
    ("given", "message"), [("losses", "is the start of"), ("x", "has no finding")]
)
def test_an_unclear_id_accepts_nothing(cli, given, message):
    done = cli("accept", DIAGNOSED.id, given, "--reason", "known", "--from", SAMPLE)
    assert (done.code, message in done.err) == (2, True)
    assert not Path("rlparity-accepted.toml").exists()


def test_a_change_is_accepted_between_its_two_versions_only(cli, write):
    def upgrade(new, changes):
        return Run(
            complete=True,
            command="upgrade",
            seed=0,
            upstreams=[Upstream(name="x", version=each, status="live") for each in ("1", new)],
            changes=changes,
            comparisons=[Comparison(target="x/loss", cases=1)],
        )

    change = Change(id="x-loss-changed", target="x/loss", kind="changed", summary="It differs.")
    write("reports/latest/result.json", dumps(upgrade("2", [change])))
    assert cli("accept", "--all", "--reason", "Wanted.").code == 0
    project = load_project()
    assert exit_code(judge_changes(upgrade("2", [change]), project.accepted)) == 0
    assert exit_code(judge_changes(upgrade("3", [change]), project.accepted)) == 1
    assert judge_changes(upgrade("2", []), project.accepted).stale == [change.id]


@pytest.mark.history
def test_a_second_fault_in_torchrls_kl_fails_while_the_padded_kl_stays_accepted(cli):
    common = ["check", "torchrl", "-k", "torchrl/grpo", "--cases", 0, "--jobs", 1]
    assert cli(*common, "--seed", 0).code == 1
    cli("accept", "--all", "--reason", "Reported.")
    (padded,) = [
        each.id
        for each in latest().findings
        if each.output == "loss_kl_to_ref"
        and "padded size" in (each.diagnosis or "")
        and not each.settings
    ]
    shutil.copytree(environment_of("torchrl").paths[0] / "torchrl", "copy/torchrl")
    source = Path("copy/torchrl/objectives/llm/grpo.py")
    sound = "(diff.expm1() - diff)"
    assert sound in source.read_text()
    source.write_text(source.read_text().replace(sound, f"{sound}.clamp(max=10.0)"))
    assert cli(*common, "--seed", 1, "--source", "torchrl=copy").code == 1
    assert [each.accepted for each in latest().findings if each.id == padded] == [True]
    assert "loss_kl_to_ref" in {each.output for each in latest().failing_findings()}


@pytest.fixture
def accepted_twice(cli, write):
    """Two findings with no diagnosis."""
    write("own.py", user_file("two_faults_in_turn.py"))
    assert cli("check", "own.py", "--cases", 0).code == 1
    assert [each.causes for each in latest().failing_findings()] == [[], []]
    assert cli("accept", "--all", "--reason", "Known.").code == 0
    return Path("rlparity-accepted.toml")


def kept(path):
    return [(each.reason, each.pinned.spread) for each in read_accepted(path).finding]


def with_spreads(path, change):
    accepted = read_accepted(path)
    pinned = [
        each.pinned.model_copy(update={"spread": change(each.pinned.spread)})
        for each in accepted.finding
    ]
    entries = [
        e.model_copy(update={"pinned": p}) for e, p in zip(accepted.finding, pinned, strict=True)
    ]
    write_accepted(path, accepted.model_copy(update={"finding": entries}))


def test_a_later_fault_does_not_hide_behind_one_with_no_diagnosis(cli, accepted_twice, monkeypatch):
    done = cli("check", "own.py", "--cases", 5)
    assert (done.code, "guards less" in done.out) == (0, False)
    monkeypatch.setenv("LATER", "1")
    assert cli("check", "own.py", "--cases", 0).code == 1
    lapses = [each.acceptance for each in latest().failing_findings()]
    assert ["fails in another way" in each for each in lapses] == [True, True]


@pytest.mark.history
def test_an_acceptance_guards_as_well_after_the_fixed_list_has_changed(
    cli, write, accepted_twice, monkeypatch
):
    reorder = "from rlparity.families import TOKENS as T\nvars(T).update(recipes=T.recipes[::-1])\n"
    write("own.py", user_file("two_faults_in_turn.py") + reorder)
    done = cli("check", "own.py", "--cases", 0)
    assert (done.code, "guards less" in done.out) == (0, False)
    monkeypatch.setenv("LATER", "1")
    cli("check", "own.py", "--cases", 0)
    assert len(latest().failing_findings()) == 2


@pytest.mark.parametrize(
    ("change", "stored_as"),
    [
        (lambda spread: None, 1),
        (lambda spread: replace(spread, cases=[replace(c, inputs=0.5) for c in spread.cases]), 2),
    ],
    ids=["the release's format", "another generator"],
)
def test_an_entry_with_no_usable_spread_holds_says_so_and_is_renewed(
    cli, accepted_twice, change, stored_as
):
    whole = kept(accepted_twice)
    with_spreads(accepted_twice, change)
    assert read_accepted(accepted_twice).format == stored_as
    done = cli("check", "own.py", "--cases", 0)
    assert (done.code, "guards less" in done.out, "accept --renew" in done.out) == (0, True, True)
    assert cli("accept", "--renew").code == 0
    assert kept(accepted_twice) == whole


def test_witnesses_run_in_the_order_that_gave_their_findings_their_ids():
    def entry(name, earlier):
        case = replace(DIAGNOSED.witness.case, settings={"loss": name})
        witness = replace(DIAGNOSED.witness, case=case)
        return pin_finding(
            replace(DIAGNOSED, id=name, allowed_for=earlier, witness=witness), "ok", None
        )

    plan = with_stored(Plan(seed=0, recipes=[]), [entry("a", ["b"]), entry("b", [])])
    assert [each.case.settings["loss"] for each in plan.earlier] == ["b", "a"]


def test_an_acceptance_survives_a_milder_grade_and_says_why_a_graver_one_lapses_it():
    assert judged(DIAGNOSED, replace(DIAGNOSED, severity="note")).accepted
    graver = judged(
        replace(DIAGNOSED, severity="fragile"), replace(DIAGNOSED, graded="it is large")
    )
    assert graver.acceptance.endswith("was fragile and is now wrong, because it is large.")


def test_a_diagnosis_that_was_bent_to_fit_gives_way_and_its_acceptance_holds():
    loss = FAULTY["gae_trace_without_gamma"].function
    (found,) = wrong(check(loss, cases=0))
    bent = StoredCause(name="Convention", parameters={"path": "lam", "value": 0.959596})
    entry = pin_finding(replace(found, causes=[bent]), "known", None)
    plan = with_stored(Plan(seed=0, recipes=[]), [entry])
    (again,) = wrong(check(loss, cases=0, earlier=plan.earlier))
    assert "Leaves γ out" in again.diagnosis
    assert judge_findings([again], [entry], lambda _: Replayed("fails", "", True))[0].accepted
