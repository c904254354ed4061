"""What the framework makes of a launch, and how it spells a change to one."""

import contextlib
import io
import os
import re
import shlex
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from unittest import mock

from rlparity.configs import Refused, RunReader
from rlparity.families.transformations import LARGEST_GROUP
from rlparity.model.requests import SCRATCH_VARIABLE, ReadRun, Spelled, SpellOverrides
from rlparity.model.training_run import Launch, Reached, Reading, TrainingRun
from rlparity.model.witness import Settings
from rlparity.worker.configs.guesses import resolve
from rlparity.worker.configs.reaching import in_words, key_of, left_out, loss_in_words, reached_by
from rlparity.worker.configs.refusal import quoted_setting, refusal
from rlparity.worker.rule.trial import Examiner
from rlparity.worker.targets.listing import describe_or_explain
from rlparity.worker.targets.loading import Suite, SuiteError
from rlparity.worker.targets.subject import version_of

LONGEST_MESSAGE = 900


def read_run(suite: Suite, request: ReadRun) -> Reading:
    launch, reader = request.launch, _reader(suite)
    with _reading(suite, launch):
        resolved = resolve(reader, launch)
        infos = {use.target: describe_or_explain(suite, use.target) for use in resolved.uses}
        absent = [target for target in infos if target not in suite.catalogue.targets]
        uses = [use for use in resolved.uses if use.target not in absent]
        # One that is broken stays, so that the run says why it could not be checked.
        reached = [
            Reached(target=use.target, settings={})
            if infos[use.target].broken
            else reached_by(reader, resolved, use, suite.subject(use.target))
            for use in sorted(uses, key=lambda use: not infos[use.target].is_step)
        ]
        working = [each for each in reached if not infos[each.target].broken]
        for each in working:
            _require_accepted(suite, each)
        steps = {each.target for each in reached if infos[each.target].is_step}
        targets = {each.target: suite.subject(each.target).target for each in working}
        offered = suite.catalogue.settings(targets)
        not_checked = list(left_out(reader, launch, resolved, reached, steps, offered))
    if (resolved.shape.group or 0) > LARGEST_GROUP:
        not_checked.append(
            f"groups of {resolved.shape.group}: groups of {LARGEST_GROUP} ran instead"
        )
    not_checked += [f"{target}: this release has no such target" for target in absent]
    loss = loss_in_words(suite.subject(working[0].target), working[0]) if working else {}
    used = {key for each in reached for key in each.keys.values()}
    known = [key for key in resolved.values if key not in resolved.extra]
    run = TrainingRun(
        upstream=suite.release.name,
        version=version_of(suite.source),
        settings={k: resolved.values[k] for k in known if k in used or reader.bears(k)},
        targets=list(dict.fromkeys(each.target for each in reached)),
        not_checked=not_checked,
        origin=launch.origin,
        understood={**loss, **in_words(resolved)},
        no_effect=[key for key in resolved.idle if key in resolved.given],
        on_the_command_line=reader.on_the_command_line,
    )
    given = [key for key in resolved.given if key in resolved.values and key not in resolved.extra]
    return Reading(run=run, reached=reached, given=given, known=known)


def _reader(suite: Suite) -> RunReader:
    if suite.catalogue.reader is None:
        raise SuiteError(
            f"The training configs of {suite.release.name} cannot be read. "
            "In a profile, give `targets` and `settings` instead."
        )
    return suite.catalogue.reader


@contextlib.contextmanager
def _reading(suite: Suite, launch: Launch) -> Iterator[None]:
    """In the launch's folder. What the framework leaves behind goes with the worker."""
    scratch = tempfile.mkdtemp(dir=os.environ.get(SCRATCH_VARIABLE))
    folder = launch.folder if os.path.isdir(launch.folder) else "."
    try:
        with (
            contextlib.chdir(folder),
            contextlib.redirect_stdout(io.StringIO()),
            mock.patch.dict(os.environ),
            mock.patch.object(tempfile, "tempdir", scratch),
        ):
            yield
    except Refused as error:
        said = re.sub(rf"{re.escape(scratch)}/copy-\w+/", "", str(error)).strip().rstrip(".")
        said = "\n  ".join(filter(str.strip, said[:LONGEST_MESSAGE].splitlines()))
        name = f"{suite.release.name} {suite.release.version}"
        raise SuiteError(f"{launch.origin}: {name}: {said}.") from None


def _require_accepted(suite: Suite, reached: Reached) -> None:
    """A step is asked when its ranks start."""
    subject = suite.subject(reached.target).as_in(reached)
    if name := quoted_setting(subject, reached.settings):
        key, value = reached.keys.get(name, name), reached.settings[name]
        raise Refused(f"{key} is the text {value!r}, and nothing converts it. Remove the quotes")
    own = subject.overrides(reached.settings)
    if not subject.target.trainer and (why := refusal(Examiner(subject), own, reached.keys)):
        raise Refused(why)


def spell_overrides(suite: Suite, request: SpellOverrides) -> Spelled:
    launch, reader = request.launch, _reader(suite)
    with _reading(suite, launch):
        is_known = request.settings.keys() <= request.keys.keys()
        values = {} if is_known else resolve(reader, launch).values
        keys = {k: key_of(reader, values, request.of, k) for k in request.settings} | request.keys
        wanted = {keys[name] or name: value for name, value in request.settings.items()}
        spelled = [reader.spell(key, value) for key, value in wanted.items()]
        words = [word for each in spelled for word in each or ()]
        if not all(spelled) or not _gives(reader, launch, words, wanted):
            return Spelled(settings=wanted, words=None)
    return Spelled(settings=wanted, words=shlex.join(words))


def _gives(reader: RunReader, launch: Launch, words: list[str], wanted: Settings) -> bool:
    """The framework reads the run again, with the words added."""
    try:
        again = resolve(reader, replace(launch, arguments=[*launch.arguments, *words]))
    except Refused:
        return False
    return all(again.values.get(key) == value for key, value in wanted.items())
