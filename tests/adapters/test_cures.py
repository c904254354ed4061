"""On the pins: the lines, and that each remedy removes its finding when a user follows it."""

import subprocess
from dataclasses import replace
from functools import cache

import pytest
from live import environment_of, run_check
from seeded_faults import with_fault

from rlparity.host.upstreams.spec import upstream_names
from rlparity.host.workers.process import Worker
from rlparity.model.requests import CheckTarget, EarlierFault, Plan, ReplayWitness
from rlparity.report.grouping import group_findings

pytestmark = pytest.mark.history


@cache
def functions_of(name):
    return run_check(name, "--no-steps", "--cases", 0)


def findings_of(target):
    return [f for f in functions_of(target.partition("/")[0]).findings if f.target == target]


@pytest.mark.parametrize(
    ("target", "code"),
    [
        ("torchrl/grpo", "kl_penalty = (diff.expm1() - diff).mean()"),
        ("verl/policy/geo_mean", "pg_loss = torch.mean(pg_losses)"),
        ("trinity/policy/sapo", "sapo_loss = -advantages * soft_gate.detach() * logprob"),
    ],
)
def test_a_known_fault_has_its_line(target, code):
    assert code in [each.line.code for each in findings_of(target) if each.line]


def test_the_padded_kl_is_not_said_to_need_nothing():
    padded = next(each for each in findings_of("torchrl/grpo") if each.output == "loss_kl_to_ref")
    assert padded.requires == {"kl_to_ref_coeff": 1.0}


def test_openrlhfs_tied_groups_are_its_worst_cause():
    worst = group_findings(functions_of("openrlhf"))[0].first
    assert (worst.target, worst.severity) == ("openrlhf/advantage/group_norm", "wrong")
    assert worst.impact.largest_error > 5


def test_what_spares_the_gradient_or_cannot_arise_is_a_note():
    (value,) = [each for each in findings_of("trinity/policy/sppo") if each.checks == ["value"]]
    assert value.severity == "note"
    assert {f.severity for f in functions_of("trl").findings if f.checks == ["poison"]} == {"note"}


@pytest.mark.parametrize("name", upstream_names())
def test_each_patch_removes_its_finding_from_a_copy_and_breaks_nothing(name, tmp_path):
    left = [each for each in functions_of(name).findings if each.remedy.patch]
    for count in range(len(left)):
        if not left:
            break
        folder = tmp_path / str(count)
        copy = with_fault(name, folder)
        packages = folder / environment_of(name).spec.paths[0]
        applied, by_target = set(), {}
        for finding in left:
            patch = finding.remedy.patch
            if finding.target not in by_target and (patch in applied or applies(patch, packages)):
                applied.add(patch)
                by_target[finding.target] = finding
        assert by_target, left[0].remedy.patch
        left = [each for each in left if by_target.get(each.target) is not each]
        with Worker(environment_of(copy)) as worker, Worker(environment_of(name)) as unpatched:
            for finding in by_target.values():
                plan = Plan(
                    seed=0,
                    recipes=[],
                    earlier=[EarlierFault(case=finding.witness.case)],
                    illustrate=False,
                )
                checked = worker.ask(CheckTarget(target=finding.target, plan=plan))
                assert "error" not in {each.outcome for each in checked.results}
                # A patch speaks for the finding's own settings, not for those of `also_with`.
                for rest in (each for each in checked.findings if each.id == finding.id):
                    assert all(
                        each in finding.also_with for each in [rest.settings, *rest.also_with]
                    )
                for rest in (each for each in checked.findings if each.severity == "wrong"):
                    request = ReplayWitness(
                        target=rest.target, output=rest.output, witness=rest.witness
                    )
                    assert unpatched.ask(request).state != "holds", (finding.id, rest.summary)


def applies(patch, folder):
    done = subprocess.run(["git", "apply", "-"], input=patch, text=True, cwd=folder, check=False)
    return done.returncode == 0


@pytest.mark.parametrize("name", ["torchrl", "verl", "trl"])
def test_each_setting_makes_its_witness_hold(name):
    findings = [each for each in functions_of(name).findings if each.remedy.settings]
    assert findings
    with Worker(environment_of(name)) as worker:
        for finding in findings:
            case = finding.witness.case
            case = replace(case, settings=case.settings | finding.remedy.settings)
            request = ReplayWitness(
                target=finding.target,
                output=finding.output,
                witness=replace(finding.witness, case=case),
                allowed=finding.allowed_causes,
            )
            assert worker.ask(request).state == "holds", finding.id


def test_a_newer_release_in_the_run_is_a_cure_only_for_what_it_fixed():
    run = run_check("verl==0.7.0", "verl", "-k", "policy/vanilla", "--cases", 0)
    old = {each.checks[0]: each for each in run.findings if each.version == "0.7.0"}
    assert old["split"].remedy.version == "0.9.1"
    assert old["padding"].remedy.version is None
