import pytest
from sample_runs import PADDED, finding, run_of

from rlparity.host.runs.joining import with_joins
from rlparity.model.requests import Checked
from rlparity.model.targets import Coverage, TargetInfo
from rlparity.report.grouping import group_findings

SUM = {"settings": {"mode": "sum"}}


def checked(found):
    upstream, _, name = found.target.partition("/")
    reach = "trainer" if name == "step" else "caller"
    info = TargetInfo(id=found.target, upstream=upstream, version="1.0", reach=reach)
    return Checked(info=info, results=[], findings=[found])


@pytest.mark.parametrize(
    ("of_the_step", "target", "of_the_function", "joins"),
    [
        ({"diagnosis": PADDED}, "alpha/kl", {"diagnosis": PADDED}, True),
        ({"diagnosis": PADDED}, "beta/kl", {"diagnosis": PADDED}, False),
        ({"diagnosis": PADDED} | SUM, "alpha/kl", {"diagnosis": "Does not clip."} | SUM, False),
        (SUM, "alpha/kl", {"diagnosis": PADDED} | SUM, True),
        ({}, "alpha/kl", {}, False),
    ],
)
def test_a_steps_finding_joins_one_with_its_cause(of_the_step, target, of_the_function, joins):
    answers = [
        checked(finding("alpha/step", "split", **of_the_step)),
        checked(finding(target, **of_the_function)),
    ]
    step, function = with_joins(answers)
    assert (step.joins, function.joins) == ([function.id] * joins, [])
    run = run_of([step, function], targets=[each.info for each in answers])
    assert len(group_findings(run)) == (1 if joins else 2)


@pytest.mark.parametrize(("runs_it", "joins"), [("alpha/step", True), ("alpha/step/dpo", False)])
def test_it_joins_no_function_of_another_trainer(runs_it, joins):
    answers = [checked(finding(each, diagnosis=PADDED)) for each in ("alpha/step", "alpha/kl")]
    coverage = [Coverage(name="Trainer", level="reference", targets=["alpha/kl", runs_it])]
    assert bool(with_joins(answers, coverage)[0].joins) is joins
