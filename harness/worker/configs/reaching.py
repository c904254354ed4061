"""From a resolved config to the targets that it reaches, and to what is left unchecked."""

import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches

from rlparity.api import Offered
from rlparity.configs import Refused, Resolved, RunReader, TargetUse
from rlparity.model.training_run import Launch, Reached
from rlparity.model.witness import Settings
from rlparity.references import Reference, Scaled, Sum
from rlparity.references.core.conventions import formula_part
from rlparity.worker.targets.subject import Subject

MOST_NAMED = 6
_OF_TRAINING = "algo|loss|adv|clip|kl"


def key_of(reader: RunReader, values: Settings, target: str, name: str) -> str | None:
    return next((key for key in reader.keys_of(target, name) if key in values), None)


def reached_by(reader: RunReader, resolved: Resolved, use: TargetUse, subject: Subject) -> Reached:
    values = resolved.values
    found = {name: key_of(reader, values, use.target, name) for name in subject.defaults}
    keys = {name: key for name in found if (key := use.keys.get(name, found[name])) in values}
    instead = {name: value for name, value in use.instead.items() if name in found}
    layouts = subject.trainer.layouts if subject.target.trainer else ()
    return Reached(
        target=use.target,
        settings={name: values[key] for name, key in keys.items()} | instead,
        keys=keys,
        given=[
            name
            for name, key in keys.items()
            if key in resolved.given and re.fullmatch(reader.of_the_loss, key)
            if name not in (*instead, *layouts)
        ],
        shape=use.shape or resolved.shape,
        suited={name: value for name, value in resolved.suited.items() if name in keys},
    )


def left_out(
    reader: RunReader,
    launch: Launch,
    resolved: Resolved,
    reached: Sequence[Reached],
    steps: set[str],
    offered: Iterable[Offered],
) -> Iterator[str]:
    """Whatever bears on the update, is not the default, and did not reach the step."""
    yield from resolved.not_checked
    # The patterns know only past releases, and the catalogue lists the settings of this one.
    listed = {key for each in offered for key in (each.key, each.name)} & {*resolved.given}
    told = {*resolved.extra, *resolved.accounted, *resolved.idle}
    bearing = [k for k in resolved.changed if (reader.bears(k) or k in listed) and k not in told]
    in_a_step = {key for each in reached if each.target in steps for key in each.keys.values()}
    anywhere = {key for each in reached for key in each.keys.values()}
    if keys := [key for key in bearing if key not in anywhere]:
        yield f"{_with_values(keys, resolved.values)}: the default ran instead"
    if steps and (keys := [key for key in bearing if key in anywhere - in_a_step]):
        yield f"{_with_values(keys, resolved.values)} in the whole step: only its function ran"
    if launch.is_recipe:
        _require_no_rival(resolved, {*anywhere, *resolved.accounted})
        yield f"the recipe's entry point, {launch.entry}: the framework's own trainer ran instead"
    if resolved.extra:
        extra = sorted(resolved.extra, key=lambda key: not re.search(_OF_TRAINING, key))
        named = [_with_a_hint(key, resolved) for key in extra]
        named.sort(key=lambda each: not each.endswith("?)"))
        yield f"keys that the framework's own config does not have: {_some(named)}"
    yield from launch.remarks


def _require_no_rival(resolved: Resolved, used: set[str]) -> None:
    """A recipe with its own `x.algorithm.estimator` may well train with that."""
    for extra in resolved.extra:
        for key in (key for key in used if key.split(".")[-2:] == extra.split(".")[-2:]):
            ours, theirs = resolved.values[key], resolved.values.get(extra)
            if theirs not in (None, ours) and key not in resolved.given:
                raise Refused(
                    f"the recipe has {extra}={theirs!r} beside the framework's {key}={ours!r}, and "
                    f"only its own code knows which counts. Set {key} to what it trains with"
                )


def _with_a_hint(key: str, resolved: Resolved) -> str:
    known = [each for each in resolved.values if each not in resolved.extra]
    section, _, name = key.rpartition(".")
    beside = [each.rpartition(".")[2] for each in known if each.rpartition(".")[0] == section]
    near = get_close_matches(name, beside, n=1, cutoff=0.88)
    return f"{key} (did you mean {near[0]}?)" if near else key


def _with_values(keys: list[str], values: Settings) -> str:
    return _some([f"{key}={values[key]}" for key in keys])


def _some(names: list[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + f" and {more} more" * (more > 0)


def in_words(resolved: Resolved) -> dict[str, str]:
    words, group = dict(resolved.understood), resolved.shape.group
    return words | ({"estimator": f"{words['estimator']}; {group} a prompt"} if group else {})


def loss_in_words(subject: Subject, reached: Reached) -> dict[str, str]:
    subject = subject.as_in(reached)
    output, own = subject.main_output, subject.overrides(reached.settings)
    exact = subject.reference(output, own)
    nearby = exact or subject.reference(output, own | reached.suited)
    if nearby is None:
        return {"loss": "no reference has a formula for these settings, so only the laws apply"}
    formula = (inspect.getdoc(formula_part(nearby)) or "").partition("\n")[0]
    if exact is None:
        return {"loss": f"{formula}; no reference fixes its scale, so only the laws apply"}
    return {"loss": formula, "as a whole": _spelled(exact)}


def _spelled(reference: Reference) -> str:
    if isinstance(reference, Sum):
        return f"{_spelled(reference.first)} + {_spelled(reference.second)}".replace("+ -", "− ")
    if not isinstance(reference, Scaled):
        return repr(reference)
    inner = _spelled(reference.inner)
    return f"{reference.factor:.6g} · {f'({inner})' if isinstance(reference.inner, Sum) else inner}"
