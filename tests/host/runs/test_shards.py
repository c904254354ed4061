from dataclasses import replace
from pathlib import Path

import pytest
from user_files import user_file

from rlparity.host.cli.finish import exit_code
from rlparity.host.errors import UsageError
from rlparity.host.runs.merging import merge
from rlparity.host.runs.results import read_result
from rlparity.model.run import Result, Run
from rlparity.model.targets import Upstream


def test_jobs_and_merged_shards_give_the_findings_of_one_whole_run(cli, write):
    write("own.py", user_file("three_targets.py"))
    common = ["check", "own.py", "--seed", 5, "--cases", 3]
    assert cli(*common, "--jobs", 2, "--json", "whole.json").code == 1
    for index in (1, 2):
        cli(*common, "--jobs", 1, "--shard", f"{index}/2", "--json", f"{index}.json")
    assert cli("report", "2.json", "1.json", "--json", "merged.json").code == 1
    whole, merged = read_result(Path("whole.json")), read_result(Path("merged.json"))
    assert len({finding.target for finding in whole.findings}) >= 2
    assert replace(merged, started=whole.started, seconds=whole.seconds) == whole

    partial = cli("report", "1.json", "--exit-zero")
    assert (partial.code, "Shard 2/2 is missing" in partial.out) == (3, True)
    assert cli("report", "1.json", "2.json", "--json", "1.json").code == 2
    assert read_result(Path("1.json")).shard == [1, 2]


def test_a_spent_budget_leaves_the_fixed_cases(cli, write):
    write("own.py", user_file("three_targets.py"))
    common = ["check", "own.py", "-k", "third", "--seed", 5]
    cli(*common, "--cases", 0, "--json", "fixed.json")
    cli(*common, "--cases", 40, "--budget", 0, "--json", "cut.json")
    fixed, cut = read_result(Path("fixed.json")), read_result(Path("cut.json"))
    assert [each.cases for each in cut.results] == [each.cases for each in fixed.results]


def shard(index, count=2, version="1", status="live", target=None):
    result = Result(target=target or f"x/{index}", version=version, check="runs", outcome="pass")
    upstream = Upstream(name="x", version=version, status=status)
    return Run(
        complete=status == "live",
        seed=0,
        shard=[index, count],
        upstreams=[upstream],
        results=[result],
    )


def merged(*runs):
    return merge({Path(f"{index}.json"): run for index, run in enumerate(runs)})


def test_shards_that_saw_different_versions_are_incomplete():
    assert exit_code(merged(shard(1), shard(2))) == 0
    run = merged(shard(1), shard(2, version="2"))
    assert run.problems == ["Shard 1/2 is missing for x 2.", "Shard 2/2 is missing for x 1."]


def test_an_upstream_that_one_shard_could_not_have_is_unavailable():
    run = merged(shard(1), shard(2, status="unavailable"))
    assert (exit_code(run), run.upstreams[0].status) == (3, "unavailable")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (shard(2, count=3), "different runs"),
        (shard(2, target="x/1"), "both hold x/1"),
        (replace(shard(2), command="upgrade"), "cannot be merged"),
    ],
)
def test_results_that_do_not_belong_together_are_refused(other, message):
    with pytest.raises(UsageError, match=message):
        merged(shard(1), other)


def test_shards_of_different_runs_do_not_merge(cli, write):
    source = user_file("sound.py").replace("def sound", "def third")
    write("own.py", source)
    common = ["check", "own.py", "--seed", 5, "--cases", 0]
    cli(*common, "--shard", "1/2", "--json", "1.json")
    for flags, edit, named in [
        (["-k", "third"], "", "-k"),
        (["--seed", 6], "", "the seed"),
        (["--cases", 1], "", "--cases"),
        (["--no-steps"], "", "--no-steps"),
        (["--dtype", "float64"], "", "dtype"),
        (["--fail-on", "fragile"], "", "--fail-on"),
        ([], "# Edited.", "the digest of own.py"),
    ]:
        write("own.py", source + edit)
        cli(*common, *flags, "--shard", "2/2", "--json", "2.json")
        done = cli("report", "1.json", "2.json")
        assert (done.code, f"different runs: {named} is" in done.err) == (2, True), named


def test_a_file_that_one_shard_was_not_given_is_missing():
    run = merged(replace(shard(1), suites={"own.py": "a"}), shard(2))
    assert run.problems == ["Shard 2/2 is missing for own.py."]
