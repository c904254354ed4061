"""Probes that compare a target with itself."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from rlparity.causes.cause import Explanation
from rlparity.worker import variants
from rlparity.worker.agreement import raised
from rlparity.worker.case import Call
from rlparity.worker.invariance import difference
from rlparity.worker.observe import Observation
from rlparity.worker.trial import Failure, Trial, Verdict
from rlparity.worker.variants import Variant

Vary = Callable[[Trial], tuple[Variant, Observation]]
APPLIES: dict[str, Callable[[Trial], bool]] = {
    "order": lambda trial: len(trial.case.mask) > (2 if trial.domain.pairs else 1),
    "padding": lambda trial: trial.domain.padding != "none",
    "poison": lambda trial: trial.tokens < trial.case.mask.numel(),
}
"""When each of the laws that may share a call has something to judge."""


def law(
    check: str, vary: Vary, trial: Trial, output: str, causes: Explanation, compares: str = "both"
) -> Iterator[Verdict]:
    if not trial.base.outputs[output].finite:
        return
    variant, observation = vary(trial)
    exhibits = trial.exhibit, (variant.label, observation)
    if observation.raised is not None:
        if output == trial.subject.main_output:
            needs_both = check in ("poison", "twin", "purity") or (
                check == "split" and not _a_part_raises_alone(trial)
            )
            failure = Failure(check, "exception", exhibits, variant=variant)
            yield failure if needs_both else raised(trial, *exhibits[1])
        return
    seen = observation.outputs.get(output)
    if seen is None:
        return
    found = difference(trial, output, causes, variant, seen, compares)
    if (
        found
        and found[0] == "gradient"
        and seen.finite
        and not _recurs(vary, trial, output, causes)
    ):
        found = None
    if found is None and check in ("poison", "padding"):
        # A gradient in the variant's masked slots is lost when it is laid out like the case.
        ruler = replace(trial.ruler, mask=variant.call.mask)
        moved = trial.predicted(output, causes, variant) if causes else None
        if leaking := ruler.leaking_gradient(seen, moved):
            found = "gradient", leaking
    yield check if found is None else Failure(check, found[0], exhibits, found[1], variant)


def _a_part_raises_alone(trial: Trial) -> bool:
    return any(trial.alone(rows).base.raised for rank in trial.case.split for rows in rank)


def _recurs(vary: Vary, trial: Trial, output: str, causes: Explanation) -> bool:
    """A token that lies on an edge may take either branch; moved off it, it may not."""
    moved = trial.related("nudged", lambda: variants.nudged(trial.case, trial.family))
    if output not in moved.base.outputs:
        return True
    variant, observation = vary(moved)
    seen = observation.outputs.get(output)
    return seen is None or difference(moved, output, causes, variant, seen, "gradient") is not None


def _repadded(trial: Trial) -> tuple[Variant, Observation]:
    return trial.varied(
        "padding", lambda: variants.repadded(trial.case, trial.family, trial.domain)
    )


def padding(trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
    if APPLIES["padding"](trial):
        yield from law("padding", _repadded, trial, output, causes)


def _unmasked(trial: Trial) -> tuple[Variant, Observation]:
    call = replace(trial.base.call, omit_mask=True)
    return trial.varied("unmasked", lambda: Variant("with no mask", call))


def unmasked(trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
    if not trial.subject.target.optional_mask or trial.tokens < trial.case.mask.numel():
        return
    if causes and _only_this_route_is_faulty(trial, output, causes, _unmasked(trial)[1]):
        yield "padding"
    else:
        yield from law("padding", _unmasked, trial, output, causes)


def in_parts(trial: Trial) -> tuple[Variant, Observation]:
    return trial.varied("split", lambda: variants.in_parts(trial.case))


def can_split(trial: Trial) -> bool:
    split = trial.case.split
    if trial.subject.target.run_step is None or sum(map(len, split)) < 2:
        return False
    shapes = {(len(rank), len(part)) for rank in split for part in rank}
    return len(shapes) == 1 or not trial.domain.equal_parts


def split(trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
    if not can_split(trial):
        return
    variant, observation = in_parts(trial)
    has_empty_part = any(not trial.case.mask[rows].any() for k in trial.case.split for rows in k)
    if observation.refused and has_empty_part:
        return
    if not _broken_by_an_empty_row(trial, output):
        yield from law("split", in_parts, trial, output, causes)
    elif observation.raised is None:
        yield Failure("empty", "value", ((variant.label, observation),))
    elif not observation.refused and output == trial.subject.main_output:
        yield Failure("empty", "exception", ((variant.label, observation),))


def _broken_by_an_empty_row(trial: Trial, output: str) -> bool:
    return (
        trial.has_empty_row
        and trial.base.outputs[output].finite
        and in_parts(trial)[1].is_broken(output)
        and not in_parts(trial.filled)[1].is_broken(output)
    )


def _reordered(trial: Trial) -> tuple[Variant, Observation]:
    return trial.varied("order", lambda: variants.reordered(trial.case, trial.family, trial.domain))


def order(trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
    if APPLIES["order"](trial):
        yield from law("order", _reordered, trial, output, causes)


def twin(trial: Trial, output: str, causes: Explanation, name: str) -> Iterator[Verdict]:
    other = next((each for each in trial.subject.target.twins if each.name == name), None)
    settings = trial.subject.defaults | trial.case.settings
    if other is None or (other.when is not None and not other.when(settings)):
        return
    if other.on_policy:
        case = trial.case
        trial = trial.related("on policy", lambda: case.having(old_logp=case.tensors["logp"]))
        if output not in trial.base.outputs:
            return

    def vary(trial: Trial) -> tuple[Variant, Observation]:
        call = Call(trial.case.tensors, trial.case.settings, twin=other)
        return trial.varied(f"twin {name}", lambda: Variant(f"through {name}", call))

    observation = vary(trial)[1]
    if trial.has_empty_row and observation.is_broken(output):
        return  # the twin's own `empty` check speaks of this
    verdicts = list(law("twin", vary, trial, output, (), other.compares))
    if causes and any(isinstance(verdict, Failure) for verdict in verdicts):
        verdicts = (
            ["twin"] if _only_this_route_is_faulty(trial, output, causes, observation) else verdicts
        )
    yield from verdicts


def _only_this_route_is_faulty(
    trial: Trial, output: str, causes: Explanation, other_route: Observation
) -> bool:
    faulty, sound = trial.predicted(output, causes), trial.predicted(output)
    if faulty is None or sound is None or output not in other_route.outputs:
        return False
    return trial.ruler.agrees(trial.base.outputs[output], faulty) and trial.ruler.agrees(
        other_route.outputs[output], sound
    )


def unmodified(trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
    modified = trial.base.modified
    yield Failure("purity", "input", (trial.exhibit,), modified[0]) if modified else "purity"


def _after_another_call(trial: Trial) -> tuple[Variant, Observation]:
    def make() -> Variant:
        halved = {k: t / 2 if t.is_floating_point() else t for k, t in trial.case.tensors.items()}
        trial.examiner.observe(Call(halved, trial.case.settings))
        return Variant("again, after a call on the batch halved", trial.base.call)

    return trial.varied("history", make)


def history(trial: Trial, output: str, causes: Explanation) -> Iterator[Verdict]:
    yield from law("purity", _after_another_call, trial, output, ())


def poison(
    trial: Trial, output: str, causes: Explanation, name: str, value: str
) -> Iterator[Verdict]:
    def vary(trial: Trial) -> tuple[Variant, Observation]:
        key = f"poison {name} {value}"
        return trial.varied(key, lambda: variants.poisoned(trial.case, name, float(value)))

    if APPLIES["poison"](trial):
        yield from law("poison", vary, trial, output, causes)
