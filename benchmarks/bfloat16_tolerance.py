"""The tolerance that bfloat16 needs, and what is still caught at the one that rlparity allows.

python benchmarks/bfloat16_tolerance.py                   the test suite's correct and faulty losses
python benchmarks/bfloat16_tolerance.py NAME[==VERSION]   an upstream's main losses
"""

import argparse
import pickle
import subprocess
import sys
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import torch

from rlparity.model.findings import Finding
from rlparity.model.requests import FileSource, Plan, Source
from rlparity.worker.cases.schedule import drawn_cases, fixed_cases
from rlparity.worker.handlers.check import check_subject
from rlparity.worker.rule.tolerance import BFLOAT16
from rlparity.worker.rule.trial import Examiner, Input, Trial
from rlparity.worker.targets.loading import declared_target, load_suite
from rlparity.worker.targets.subject import Subject

LADDER = [round(0.005 * step, 3) for step in range(1, 41)] + [0.25, 0.5, 1.0, float("inf")]


def needed(subject: Subject, plan: Plan) -> float:
    """The least relative tolerance at which rounding alone fails no value and no gradient."""
    examiner, step = Examiner(subject, dtype="bfloat16"), 0
    for planned in (*fixed_cases(subject, {}), *drawn_cases(subject, plan, {})):
        trial = examiner.trial(planned.recipe, planned.settings)
        for output in _right_in_float32(trial):
            seen, predicted = trial.base.outputs[output], trial.predicted(output)
            assert predicted is not None
            while step < len(LADDER) - 1:
                tolerance = replace(BFLOAT16, relative=LADDER[step])
                if replace(trial.ruler, tolerance=tolerance).agrees(seen, predicted):
                    break
                step += 1
    return LADDER[step]


def _right_in_float32(trial: Trial) -> Iterator[str]:
    """On the same numbers, so that a fault of the formula is not taken for rounding."""
    if trial.input is not Input.ORDINARY or trial.misfit:
        return
    floats = {k: t.float() for k, t in trial.case.tensors.items() if t.is_floating_point()}
    wide = Trial(trial.examiner, trial.case.having(**floats))
    for output, seen in wide.base.outputs.items():
        predicted = wide.predicted(output)
        judged = predicted and output in trial.base.outputs and trial.representable(output)
        if predicted and judged and seen.finite and wide.ruler.agrees(seen, predicted):
            yield output


def findings(subject: Subject, plan: Plan, dtype: str | None) -> list[Finding] | str:
    """Or why it did not run."""
    checked = check_subject(subject, replace(plan, dtype=dtype))
    if not any(result.outcome in ("pass", "fail") for result in checked.results):
        return str(checked.results[0].reason)
    return checked.findings


def report_rounding(subjects: list[Subject], plan: Plan, known_correct: bool) -> None:
    tolerances, alarms = {}, 0
    for subject in subjects:
        found = findings(subject, plan, "bfloat16")
        if isinstance(found, str):
            print(f"  not run: {subject.id}: {found}")
            continue
        tolerances[subject.id] = needed(subject, plan)
        wrong = [each for each in found if each.severity == "wrong"]
        if wrong and not known_correct:
            ordinary = findings(subject, plan, None)
            assert not isinstance(ordinary, str)
            failing = {(each.output, check) for each in ordinary for check in each.checks}
            wrong = [each for each in wrong if (each.output, each.checks[0]) not in failing]
        alarms += bool(wrong)
        for each in wrong:
            print(f"  only in bfloat16: {subject.id} {each.output} {each.settings}: {each.summary}")
    print(f"{len(tolerances)} ran; {alarms} have a `wrong` finding in bfloat16 alone.")
    for name, tolerance in sorted(tolerances.items(), key=lambda item: -item[1])[:5]:
        print(f"  needs {tolerance}: {name}")


def report_corpora(plan: Plan) -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    from quality.correct_losses import CORRECT
    from quality.faulty_losses import FAULTY

    def subject(name: str, function: object) -> Subject:
        target = declared_target(function)
        assert target is not None
        return Subject(name, target, FileSource(path="losses.py"))

    print("Correct losses:")
    report_rounding([subject(*each) for each in CORRECT.items()], plan, known_correct=True)
    missed, misnamed = [], []
    for name, faulty in FAULTY.items():
        found = findings(subject(name, faulty.function), plan, "bfloat16")
        caught = [] if isinstance(found, str) else [f for f in found if faulty.check in f.checks]
        said = [each.diagnosis for each in caught if each.diagnosis]
        if not caught:
            missed.append(name)
        elif said and not any((faulty.diagnosis or "\0") in each for each in said):
            misnamed.append(f"{name}: {said[0]}")
    print(f"Faulty losses: {len(FAULTY) - len(missed)} of {len(FAULTY)} caught.")
    print("\n".join([f"  missed: {', '.join(missed)}", *(f"  misnamed: {m}" for m in misnamed)]))


def report_upstream(source: Source, plan: Plan, keyword: str | None = None) -> None:
    suite = load_suite(source)
    subjects = [suite.subject(target) for target in suite.catalogue.targets]
    chosen = [each for each in subjects if (keyword in each.id if keyword else each.target.topic)]
    report_rounding(chosen, plan, known_correct=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("upstream", nargs="?")
    parser.add_argument("--source", type=Path, help="a local repository of the upstream")
    parser.add_argument("-k", help="default: the targets in the table across frameworks")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=20)
    parser.add_argument("--beside-upstream", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    if arguments.beside_upstream:
        report_upstream(*pickle.load(sys.stdin.buffer))
        return
    from rlparity.host.runs.drawing import draw_recipes
    from rlparity.host.upstreams.environments import resolve
    from rlparity.host.upstreams.subjects import NamedUpstream, parse_subject

    recipes = draw_recipes(arguments.seed, arguments.cases)
    plan = Plan(seed=arguments.seed, recipes=recipes, illustrate=False)
    print(f"Allowed: {BFLOAT16}", flush=True)
    if arguments.upstream is None:
        report_corpora(plan)
        return
    wanted = parse_subject(arguments.upstream)
    assert isinstance(wanted, NamedUpstream)
    environment = resolve(wanted.spec, wanted.version or wanted.spec.pin, arguments.source)
    subprocess.run(
        [environment.python, __file__, "--beside-upstream"],
        input=pickle.dumps((environment.source, plan, arguments.k)),
        env=environment.variables(),
        check=True,
    )


if __name__ == "__main__":
    main()
