"""How often a fault occurs on batches like those of training, and how far it moves the gradient."""

from dataclasses import replace

import torch

from rlparity.families.case import Case
from rlparity.model.findings import Finding, Impact
from rlparity.worker.cases.generate import build_case
from rlparity.worker.cases.schedule import REALISTIC, fixed_recipes
from rlparity.worker.checks.poison import Poisoned
from rlparity.worker.checks.steps import AfterSteps
from rlparity.worker.evidence.impact import UNMEASURED, right_and_faulty, summed_up
from rlparity.worker.rule.trial import Trial
from rlparity.worker.search.fault import Fault
from rlparity.worker.sides.prediction import UNDEFINED
from rlparity.worker.sides.side import AdapterError

MICRO_BATCHES = 4
OF_A_STEP = 2
LONGEST_RESPONSE = 4096


def with_its_size(finding: Finding, fault: Fault) -> Finding:
    if finding.severity == "note":
        return replace(finding, unmeasured="a note is not measured")
    if isinstance(fault.lead.probe, Poisoned):
        why = "it needs NaN, an infinity or −100 in a masked slot, which only your data can tell"
        return replace(finding, unmeasured=why)
    if fault.lead.check == AfterSteps.check:
        return replace(finding, unmeasured="it builds up over calls, and a size is of one")
    try:
        return replace(finding, impact=_measured(fault))
    except (AdapterError, *UNDEFINED) as error:
        return replace(finding, unmeasured=f"it could not be run on such batches ({error})")


def _measured(fault: Fault) -> Impact:
    trials = _trials(fault)
    likes = {(each.probe, each.check): each for each in fault.members[::-1]}.values()
    likes_as_grave = [each for each in likes if each.severity == fault.lead.severity]
    showing = [t for t in trials if any(fault.shown(like, t) for like in likes_as_grave)]
    found = list(filter(None, (right_and_faulty(fault, trial) for trial in showing)))
    on = "{} generated batches of {}×{}".format(len(trials), *trials[0].case.mask.shape)
    if trials[0].is_step:
        on = f"{len(trials)} small generated steps"
    impact = summed_up(on + found[0][0], [pair for _, pair in found]) if found else None
    impact = replace(
        impact or replace(UNMEASURED, on=on), batches=len(trials), shows_on=len(showing)
    )
    if trials[0].subject.is_update(fault.lead.output):
        return replace(impact, value_before=None, value_after=None)
    return impact


def _trials(fault: Fault) -> list[Trial]:
    first = fault.lead.trial()
    examiner, settings = first.examiner, fault.settings
    if first.is_step:
        recipes = fixed_recipes(first.subject)[:OF_A_STEP]
        return [examiner.kept_trial(each, settings) for each in recipes]
    run = first.subject.run
    longest = min(run.shape.response or 0, LONGEST_RESPONSE) if run else 0
    recipes = [replace(each, width=longest or each.width) for each in REALISTIC]
    cases = (build_case(first.subject, each, settings, examiner.dtype) for each in recipes)
    return [Trial(examiner, _as_trained(case, first)) for case in cases]


def _as_trained(case: Case, like: Trial) -> Case:
    """In equal micro-batches, on as many ranks as the fault was seen on; or twice as wide."""
    if case.recipe and case.recipe.layout != "holes":
        # Pipelines pad with 0, except what comes out of a model.
        for name in like.transform.poisonable(case, case.tensors):
            spec = like.family.by_name[name]
            if spec.role != "trained" and not spec.ratio_to:
                case = like.transform.with_filler(case, name, 0.0)
    units = like.domain.units(case.tensors)
    shares = torch.arange(len(units)).tensor_split(min(MICRO_BATCHES, len(units)))
    parts = [[row for unit in share for row in units[unit]] for share in shares]
    ranks = 2 if len(like.case.split) > 1 and len(parts) > 1 else 1
    return replace(case, split=[parts[r::ranks] for r in range(ranks)], pad=(0, case.mask.shape[1]))
