"""Whether `check` and `upgrade` catch one mutant. Whatever is skipped can only lose a catch."""

import random
from dataclasses import dataclass, field, replace
from functools import partial

from quality.mutants.baseline import baseline_of
from quality.mutants.forking import Crashed, allow, in_a_fork
from quality.mutants.in_ranks import mutated_step
from quality.mutants.messages import Verdict
from quality.mutants.patching import running
from quality.mutants.watching import WHOLE_CALL, WatchedSearch

from rlparity.worker.diagnosis.changes import VersionSearch
from rlparity.worker.ranks.group import RankLost
from rlparity.worker.sides.remote import RemoteSide, answer
from rlparity.worker.sides.side import AdapterError
from rlparity.worker.sides.step import StepCalls

FIRST_CASES = 3
"""Every target gets this many, before any gets the rest: most mutants show at once."""
SECONDS_A_CASE = 20


@dataclass
class Screening:
    verdict: Verdict = field(default_factory=partial(Verdict, check="survived"))
    moved: dict[str, set[str]] = field(default_factory=dict)
    """By target, the outputs whose numbers are not the pin's."""
    undecided: dict[str, None] = field(default_factory=dict)
    """Targets in which such an output fails a check."""


def judge(suite, request):
    baseline, patch = baseline_of(suite), request.patch
    if not any(each.cases_at.get(patch.place) for each in baseline.targets.values()):
        return _in_the_steps(baseline, request)
    try:
        swaps = baseline.code.mutated(patch)
        assert swaps, f"{patch.function} is not loaded"
        screening = in_a_fork(partial(_screen_and_compare, baseline, request, swaps))
        verdict = screening.verdict
        undecided = list(screening.undecided) if verdict.check == "survived" else []
        for target in undecided[: request.most_targets or None]:
            if found := _new_objections(baseline.targets[target], swaps):
                return replace(verdict, check="caught", detail=found)
    except (Crashed, SyntaxError) as crash:
        return Verdict(check="crashed", detail=str(crash))
    return verdict


def _in_the_steps(baseline, request):
    """A whole check of a step takes minutes, so only a failure that the pin lacks is a catch."""
    patch, screening = request.patch, Screening()
    pins = [each for each in baseline.steps.values() if each.cases_at.get(patch.place)]
    mutants = {pin: replace(pin, subject=mutated_step(pin.subject, patch)) for pin in pins}
    executing = [(each, each.cases_at[patch.place]) for each in mutants.values()]
    schedule = [(each, cases[:1]) for each, cases in executing]
    schedule += [(each, cases[1:]) for each, cases in executing[: request.most_targets or None]]
    try:
        _screen(screening, schedule, shortcut=True)
        moved = (pin for pin in pins if pin.subject.id in screening.moved)
        has_run = screening.verdict.check != "crashed"
        differs = has_run and any(_step_changes(pin, mutants[pin].subject) for pin in moved)
    except RankLost as lost:
        return Verdict(check="crashed", detail=str(lost), in_a_step=True)
    finally:
        allow(0)
    moved = sorted(
        f"{id} {output}" for id, outputs in screening.moved.items() for output in outputs
    )
    logged = [_is_logged(pin, k) for pin in pins for k in screening.moved.get(pin.subject.id, ())]
    verdict = replace(screening.verdict, upgrade=differs, in_a_step=True, by_shortcut=False)
    return replace(verdict, moved=moved, only_metrics=bool(logged) and all(logged))


def _step_changes(pin, mutant):
    def ask_the_pin(question):
        mutants, StepCalls._latest = StepCalls._latest, pin.answers
        try:
            return answer(pin.answers.subject, question.payload)
        finally:
            StepCalls._latest = mutants

    return _differs(VersionSearch(mutant, RemoteSide(ask_the_pin, mutant.id), pin.plan))


def _new_objections(unmutated, swaps):
    def of_the_mutant():
        with running(swaps):
            return unmutated.objections()

    _ = unmutated.accepted  # worked out here, on the pin, and kept for later mutants
    found = in_a_fork(of_the_mutant).items()
    new = [f"{level} {name}" for name, level in found if name not in unmutated.own_objections]
    return ", ".join(new)


def _screen_and_compare(baseline, request, swaps):
    screening = Screening()
    with running(swaps):
        _screen(screening, _schedule(baseline, request), request.shortcut)
    if screening.verdict.check != "crashed":
        moved = [
            (baseline.targets[t], o) for t, outputs in screening.moved.items() for o in outputs
        ]
        logged = [_is_logged(each, output) for each, output in moved]
        screening.verdict = replace(
            screening.verdict,
            upgrade=any(
                _changes(each, swaps) for each in _to_compare(baseline, request, screening)
            ),
            only_metrics=bool(moved) and all(logged),
            moved=sorted(f"{each.subject.id} {output}" for each, output in moved),
        )
    return screening


def _to_compare(baseline, request, screening):
    """What moved in one target's twin may be another target's own code."""
    place = request.patch.place
    executing = [name for name, each in baseline.targets.items() if each.cases_at.get(place)]
    names = [*reversed(screening.moved), *executing] if screening.moved else []
    return [baseline.targets[name] for name in dict.fromkeys(names)]


def _schedule(baseline, request):
    """Only a case that executes the mutated statement can behave differently."""
    place = request.patch.place
    targets = [each for each in baseline.targets.values() if each.cases_at.get(place)]
    random.Random(repr(place)).shuffle(targets)
    yield from ((each, each.cases_at[place][:FIRST_CASES]) for each in targets)
    most, unmoved = request.most_targets or len(targets), []
    if len(targets) > most:
        for each in targets:
            if most and _moves(each, place):
                most -= 1
                yield each, each.cases_at[place][FIRST_CASES:]
            else:
                unmoved.append(each)
    yield from ((each, each.cases_at[place][FIRST_CASES:]) for each in (unmoved or targets)[:most])


def _moves(unmutated, place):
    """Whether a loss differs from the pin's on some case. One call a case, and no verdicts."""
    search = WatchedSearch(unmutated.subject, unmutated.plan)
    for case, _ in unmutated.cases_at[place]:
        allow(SECONDS_A_CASE)
        try:
            moved = unmutated.moved(search.glance(case))
        except AdapterError:
            return True
        if not all(_is_logged(unmutated, output) for output in moved):
            return True
    return False


def _is_logged(unmutated, output):
    return output != WHOLE_CALL and unmutated.subject.is_metric(output)


def _screen(screening, schedule, shortcut):
    for unmutated, cases in schedule:
        target, search = unmutated.subject.id, WatchedSearch(unmutated.subject, unmutated.plan)
        for planned in cases:
            allow(SECONDS_A_CASE)
            try:
                prints, failures = search.watch(*planned)
            except AdapterError as error:
                screening.verdict = Verdict(check="crashed", detail=f"{target}: {error}")
                return
            if not (moved := unmutated.moved(prints)):
                continue
            screening.moved[target] = screening.moved.pop(target, set()) | moved
            if any(WHOLE_CALL in moved or failed.output in moved for failed in failures):
                screening.undecided[target] = None
            new = [f for f in failures if not any(old.may_hide(f) for old in unmutated.failures)]
            if not new:
                continue
            first = max(new, key=lambda f: (f.check == "runs", f.severity == "wrong", repr(f)))
            detail = f"{first.severity} {target} {first.output} {first.check}"
            if first.check == "runs":
                screening.verdict = Verdict(check="crashed", detail=detail)
            elif shortcut:
                screening.verdict = Verdict(check="caught", detail=detail, by_shortcut=True)
            else:
                screening.undecided = {target: None} | screening.undecided
            return


def _changes(unmutated, swaps):
    """`upgrade` from the pin to the mutant, as far as the first difference that it confirms."""
    subject, pin = unmutated.subject, {function: function.__code__ for function in swaps}

    def ask_the_pin(question):
        with running(pin):
            return answer(subject, question.payload)

    search = VersionSearch(subject, RemoteSide(ask_the_pin, subject.id), unmutated.plan)
    with running(swaps):
        return _differs(search)


def _differs(search):
    for planned in search.planned():
        allow(SECONDS_A_CASE)
        if any(map(search.open, search.collect_one(*planned))):
            return True
    return search.outputs[0].keys() != search.outputs[1].keys()
