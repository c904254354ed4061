"""A step's code runs in its ranks, so it is traced and mutated there, for one call at a time."""

import gc
import json
import os
from dataclasses import replace
from functools import cache, partial
from importlib import import_module
from pathlib import Path

from quality.mutants.patching import EXECUTED, LossCode, running


def traced_step(subject, folder):
    return _wrapped(subject, partial(_traced, subject.source.release.name, folder))


def mutated_step(subject, patch):
    source = Path(patch.copy).read_text("utf-8")
    return _wrapped(subject, partial(_mutated, subject.source.release.name, patch, source))


def executed_in(folder):
    """By the ranks, since this was last asked."""
    places = set()
    for file in Path(folder).glob("*.jsonl"):
        places |= {tuple(each) for line in file.open() for each in json.loads(line)}
        file.unlink()
    return places


def sources_in(folder):
    return {k: x for f in Path(folder).glob("*.json") for k, x in json.loads(f.read_text()).items()}


def _wrapped(subject, around):
    trainer = subject.trainer
    return subject.having(trainer=replace(trainer, step=partial(around, trainer.step)))


def _code(upstream):
    gc.unfreeze()  # Frozen functions are not listed.
    code = LossCode(upstream)
    gc.freeze()
    return code


_TRACED = {}


def _traced(upstream, folder, step, job, settings):
    if not _TRACED:
        step(job, settings)  # It imports some modules only now.
        code = _code(upstream)
        Path(folder, f"{os.getpid()}.json").write_text(json.dumps(code.sources))
        _TRACED.update(code.traced())
    EXECUTED.clear()
    try:
        with running(_TRACED):
            return step(job, settings)
    finally:
        with Path(folder, f"{os.getpid()}.jsonl").open("a") as file:
            print(json.dumps(list(EXECUTED)), file=file)


@cache
def _swaps(upstream, patch, _source):
    import_module(patch.path.removesuffix(".py").replace("/", "."))
    swaps = _code(upstream).mutated(patch)
    assert swaps, f"{patch.function} is not loaded"
    return swaps


def _mutated(upstream, patch, source, step, job, settings):
    with running(_swaps(upstream, patch, source)):
        return step(job, settings)
