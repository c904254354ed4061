"""Each value of a setting meets a case that can show it, or is named as one that none can.

A bound shows only where a token meets it, and nothing in a step where its gradient is rightly 0.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain

from rlparity.model.witness import Setting
from rlparity.worker.cases.schedule import Planned
from rlparity.worker.rule.trial import Examiner, Trial
from rlparity.worker.targets.listing import spelled

Build = Callable[[], Trial]


class TellingCases:
    def __init__(self, examiner: Examiner) -> None:
        self.examiner = examiner
        self._shown: set[tuple[str, Setting]] = set()
        self.left_out: list[str] = []

    def of(self, planned: Planned) -> Iterator[tuple[Build, bool]]:
        """What is run for it, and whether thoroughly. Build each before asking for the next."""
        spares = (self.examiner.trial(each, planned.settings) for each in planned.spares)
        if planned.is_the_only:
            chosen = self._in_its_place(planned, spares)
            yield from ((partial(_itself, each), planned.thorough) for each in chosen)
            return
        yield partial(self._noted, planned), planned.thorough
        if planned.about not in self._shown:
            yield from ((partial(_itself, each), True) for each in self._chosen(planned, spares))

    def _noted(self, planned: Planned) -> Trial:
        trial, about = self.examiner.trial(planned.recipe, planned.settings), planned.about
        if about and about not in self._shown and _can_show(trial, about[0]):
            self._shown.add(about)
        return trial

    def _in_its_place(self, planned: Planned, spares: Iterable[Trial]) -> Iterator[Trial]:
        first = self.examiner.trial(planned.recipe, planned.settings)
        if not first.base.outputs:
            yield first
            return
        chosen = self._chosen(planned, chain([first], spares))
        yield from chosen if chosen else [_off_an_edge(first)]

    def _chosen(self, planned: Planned, trials: Iterable[Trial]) -> list[Trial]:
        """Any that the settings break, and then the first that can show them."""
        about, broken, blind = planned.about, [], []
        for each in trials:
            if _is_broken(each) and not _is_broken(each.under({})):
                broken.append(each)
            elif each.base.outputs and not (planned.is_the_only and each.trains_nothing):
                trial = _off_an_edge(each)
                if about is None or _can_show(trial, about[0]):
                    return [*broken, trial]
                blind.append(trial)
        if about and blind:
            setting = spelled(dict([about]))
            self.left_out.append(f"what {setting} does: no fixed case tells it from the default")
        return broken + blind[:1] if planned.is_the_only else broken


def _itself(trial: Trial) -> Trial:
    return trial


def _is_broken(trial: Trial) -> bool:
    return any(map(trial.base.is_broken, trial.subject.results))


def _off_an_edge(trial: Trial) -> Trial:
    """On one, a step's gradient has no verdict."""
    return trial.nudged if trial.is_on_an_edge and not trial.nudged.is_on_an_edge else trial


def _can_show(trial: Trial, name: str) -> bool:
    """False if the setting changes a formula, and yet on this case none of its results."""
    subject, settings = trial.subject, trial.case.settings
    others = {k: x for k, x in settings.items() if k != name}
    changed = [
        output
        for output in subject.results
        if output in trial.base.outputs and subject.depends(output, settings, others)
    ]
    plain = trial.under(others)
    # A step's prediction reads what the trainer computed.
    if not changed or (trial.is_step and not plain.base.outputs):
        return True
    pairs = ((plain.predicted(output), trial.predicted(output)) for output in changed)
    return not all(one and two and trial.ruler.agrees(one, two) for one, two in pairs)
