"""Each value of a setting meets a case that can show it, or is named as one that none can.

A bound shows only where a token meets it, and nothing in a step where its gradient is rightly 0.
"""

from collections.abc import Callable, Iterable, Iterator
from enum import IntEnum
from functools import partial
from itertools import chain

from rlparity.model.witness import Setting
from rlparity.worker.cases.schedule import Planned
from rlparity.worker.rule.tolerance import Ruler
from rlparity.worker.rule.trial import Examiner, Input, Trial
from rlparity.worker.sides.prediction import Prediction
from rlparity.worker.targets.listing import spelled

Build = Callable[[], Trial]
Value = tuple[str, Setting]


class Shown(IntEnum):
    NOT = 0
    IN_PART = 1
    """In a value and not in its gradient, so that a fault there would pass for a harmless one."""
    WHOLLY = 2


class TellingCases:
    def __init__(self, examiner: Examiner) -> None:
        self.examiner = examiner
        self._shown: dict[Value, Shown] = {}
        """For each value that has changed a formula so far."""

    @property
    def wanting(self) -> list[Value]:
        return [value for value, shown in self._shown.items() if shown < Shown.WHOLLY]

    @property
    def left_out(self) -> list[str]:
        named = (spelled(dict([each])) for each, shown in self._shown.items() if not shown)
        return [f"what {each} does: no fixed case tells it from the default" for each in named]

    def of(self, planned: Planned) -> list[Build]:
        """How to build what is run for a fixed case."""
        if not planned.spares:
            return [partial(self._noted, planned)]
        first = self._trial(planned)
        if not first.base.outputs:
            return [partial(_itself, first)]
        spares = (self.examiner.trial(each, planned.settings) for each in planned.spares)
        return [partial(_itself, each) for each in self._for_a_step(planned.about, first, spares)]

    def to_show(self, value: Value, spares: Iterable[Planned]) -> Iterator[Build]:
        """Those of them that show more of it than any before, and the first that it breaks."""
        has_broken = False
        for planned in spares:
            if (so_far := self._shown[value]) is Shown.WHOLLY:
                return
            trial = self._trial(planned)
            if _is_broken_by(trial, [value[0]]):
                is_news, has_broken = not has_broken, True
            else:
                is_news = (self._note(trial, value[0]) or Shown.NOT) > so_far
            if is_news:
                yield partial(_itself, trial)

    def _trial(self, planned: Planned) -> Trial:
        return self.examiner.trial(planned.recipe, planned.settings)

    def _noted(self, planned: Planned) -> Trial:
        trial = self._trial(planned)
        # A step is too slow to ask of every case, and a run is checked as it stands.
        if not (trial.is_step or trial.subject.run):
            for name, value in planned.settings.items():
                if self._shown.get((name, value)) is not Shown.WHOLLY:
                    self._note(trial, name)
        return trial

    def _note(self, trial: Trial, name: str) -> Shown | None:
        value = name, trial.case.settings[name]
        if (shows := _shows(trial, name)) is not None:
            self._shown[value] = max(shows, self._shown.get(value, Shown.NOT))
        return shows

    def _for_a_step(self, about: str | None, first: Trial, spares: Iterable[Trial]) -> list[Trial]:
        """Its one case, after the first on the way there that its settings break."""
        broken, blind = [], []
        for each in chain([first], spares):
            if _is_broken_by(each, each.case.settings):
                broken.append(each)
            elif each.base.outputs and not each.trains_nothing:
                trial = _off_an_edge(each)
                if about is None or self._note(trial, about) is not Shown.NOT:
                    return [*broken[:1], trial]
                blind.append(trial)
        return broken[:1] + blind[:1] or [_off_an_edge(first)]


def _itself(trial: Trial) -> Trial:
    return trial


def _without(trial: Trial, names: Iterable[str]) -> Trial:
    return trial.kept_under({k: x for k, x in trial.case.settings.items() if k not in names})


def _is_broken_by(trial: Trial, names: Iterable[str]) -> bool:
    results, plain = trial.subject.results, _without(trial, names)
    return any(trial.base.is_broken(k) and not plain.base.is_broken(k) for k in results)


def _off_an_edge(trial: Trial) -> Trial:
    """On one, a step's gradient has no verdict."""
    return trial.nudged if trial.is_on_an_edge and not trial.nudged.is_on_an_edge else trial


def _shows(trial: Trial, name: str) -> Shown | None:
    """How far, by the references, the setting moves a result. None if they cannot say."""
    if trial.input not in (Input.ORDINARY, Input.CONSECUTIVE):
        return None
    subject, plain = trial.subject, _without(trial, [name])
    changed = [
        output
        for output in subject.results
        if output in trial.base.outputs
        if subject.depends(output, trial.case.settings, plain.case.settings)
    ]
    # A step's prediction reads what the trainer computed.
    if not changed or (trial.is_step and not plain.base.outputs):
        return None
    return max(_apart(trial.ruler, plain.predicted(k), trial.predicted(k)) for k in changed)


def _apart(ruler: Ruler, plain: Prediction | None, varied: Prediction | None) -> Shown:
    if plain is None or varied is None or ruler.off_gradient(plain, varied) is not None:
        return Shown.WHOLLY
    if ruler.off_value(plain, varied):
        return Shown.IN_PART if plain.gradients or varied.gradients else Shown.WHOLLY
    # The setting may settle what the default leaves to chance.
    settles = ruler.is_on_a_jump(plain) and not ruler.is_on_a_jump(varied)
    return Shown.WHOLLY if settles else Shown.NOT
