"""What can be said of a fault that no diagnosis fits."""

import torch
from torch import Tensor

from rlparity.causes.traits import batch_traits, token_traits
from rlparity.worker.cases.schedule import fixed_recipes
from rlparity.worker.rule.trial import Examiner, Input, Trial
from rlparity.worker.search.fault import Fault
from rlparity.worker.targets.listing import spelled

CASES = 12
LEAST_TOKENS = 5


def when_it_raises(examiner: Examiner, fault: Fault) -> str:
    """The one trait, if there is one, that parts the batches on which it raises from the rest."""
    trials = [examiner.trial(recipe, fault.settings) for recipe in fixed_recipes(examiner.subject)]
    trials = [t for t in trials if not t.has_empty_row and t.input is not Input.EXTREME]
    trials = [trial for trial in trials if not trial.base.declined]
    # An exception at another line is another finding's.
    raising = [t.misfit is not None and t.misfit.raised_in == fault.lead.raised_in for t in trials]
    if all(raising):
        return f"It fails on each of {len(trials)} ordinary batches."
    has = [batch_traits(trial.case, trial.base.read) for trial in trials]
    traits = [words for words in has[0] if [each[words] for each in has] == raising]
    which = f": those {traits[0]}" if len(traits) == 1 and any(raising) else ""
    return f"It fails on {sum(raising)} of {len(trials)} ordinary batches{which}."


def what_is_known(fault: Fault, of_the_stage: str) -> str:
    checks, is_update = fault.checks, fault.lead.trial().subject.is_update(fault.lead.output)
    clues = ["No known cause fits."]
    if is_update:
        clues += filter(None, [of_the_stage])
    elif "value" in checks and "gradient" in checks:
        clues.append("Both the value and the gradient differ from the reference.")
    elif "value" in checks:
        has_gradient = bool(fault.lead.trial().base.outputs[fault.lead.output].gradients)
        clues.append(
            "The value differs from the reference" + "; the gradient agrees" * has_gradient + "."
        )
    elif "gradient" in checks:
        clues.append("The gradient differs from the reference; the value agrees.")
    if not is_update and (traits := _traits_of_wrong_tokens(fault)):
        clues.append(f"The gradient differs only on tokens with {' and '.join(traits)}.")
    if laws := [check for check in checks if check not in ("value", "gradient")]:
        clues.append(f"It breaks {' and '.join(laws)}.")
    trial = fault.lead.trial()
    for words, plainer in trial.transform.with_plainer_models(trial.case).items():
        if not fault.shown(fault.lead, Trial(trial.examiner, plainer)):
            clues.append(f"It takes a model with {words}.")
    settings = spelled(fault.settings)
    clues.append(f"It takes {settings}." if settings else "It takes no special setting.")
    return " ".join(clues)


def _traits_of_wrong_tokens(fault: Fault) -> list[str]:
    """Traits that every token with a wrong gradient has, and that many others lack."""
    wrong: list[Tensor] = []
    traits: dict[str, list[Tensor]] = {}
    for member in [m for m in fault.members if m.check == "gradient"][:CASES]:
        trial, output = member.trial(), member.output
        predicted = trial.predicted(output, fault.allowed)
        off = predicted and trial.ruler.off_gradient(trial.base.outputs[output], predicted)
        if predicted and off and off[1].shape == trial.case.mask.shape:
            wrong.append(off[1][trial.case.mask])
            for name, has in token_traits(trial.case, predicted.read):
                traits.setdefault(name, []).append(has[trial.case.mask])
    if not wrong or int(torch.cat(wrong).sum()) < LEAST_TOKENS:
        return []
    is_wrong = torch.cat(wrong)
    return [
        name
        for name, parts in traits.items()
        if len(has := torch.cat(parts)) == len(is_wrong)
        and has[is_wrong].all()
        and has.double().mean() < 0.8
    ]
