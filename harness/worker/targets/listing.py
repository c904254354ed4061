"""Describing a suite's targets."""

import inspect
import traceback
from pathlib import Path

import torch

from rlparity.families import lora
from rlparity.model.requests import FileSource, Listing, ListTargets, Source, UpstreamSource
from rlparity.model.targets import ClaimInfo, Coverage, TargetInfo
from rlparity.model.witness import Settings
from rlparity.redaction import redacted
from rlparity.references import Reference
from rlparity.references.core.conventions import formula_part, parts
from rlparity.worker.targets.coverage import of_registered, of_settings
from rlparity.worker.targets.loading import Suite
from rlparity.worker.targets.subject import Subject, version_of


def list_targets(suite: Suite, request: ListTargets) -> Listing:
    targets = [describe_or_explain(suite, target_id) for target_id in suite.catalogue.targets]
    working = {t.id: (t, suite.subject(t.id).target) for t in targets if not t.broken}
    try:
        settings = of_settings(suite.catalogue, working)
    except Exception as error:
        reason = f"the adapter cannot read them in this release: {brief(error)}"
        settings = [Coverage(name="its settings", level="none", reason=reason)]
    return Listing(
        targets=targets,
        coverage=of_registered(suite.catalogue, working),
        settings=settings,
        torch_version=str(torch.__version__),
    )


def describe_or_explain(suite: Suite, target_id: str) -> TargetInfo:
    try:
        return describe(suite.subject(target_id))
    except Exception as error:
        source = suite.source
        return TargetInfo(
            id=target_id,
            upstream=source.release.name if isinstance(source, UpstreamSource) else None,
            version=version_of(source),
            broken=f"the adapter does not fit this release: {brief(error)}",
        )


def brief(error: BaseException) -> str:
    """An exception and the place where it was raised, on one line."""
    frames = traceback.extract_tb(error.__traceback__)
    place = f" ({Path(frames[-1].filename).name}:{frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {' '.join(redacted(str(error)).split())[:300]}{place}"


def spelled(settings: Settings) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in settings.items())


def describe(subject: Subject) -> TargetInfo:
    target, source, trainer = subject.target, subject.source, subject.target.trainer
    is_adapted = trainer is not None and trainer.lora in target.options
    return TargetInfo(
        id=subject.id,
        upstream=source.release.name if isinstance(source, UpstreamSource) else None,
        version=subject.version,
        description=target.description,
        reach=target.reach,
        location=locate(target.location),
        stand_ins=[*target.stand_ins, *[lora.STAND_IN] * is_adapted],
        claims=[describe_claim(subject, o, _first_settings(subject, o)) for o in target.claims],
        defaults=subject.defaults,
        requires=dict(target.requires),
        exempt=dict(target.exempt),
        topic=target.topic,
        not_checked=list(trainer.not_checked) if trainer else [],
    )


def _first_settings(subject: Subject, output: str) -> Settings:
    """The defaults, or the first setting that switches the output's claim on."""
    options = subject.target.options
    choices: list[Settings] = [{}, *({k: v} for k in options for v in options[k].values)]
    return next((s for s in choices if subject.reference(output, s) is not None), {})


def claimed_references(subject: Subject) -> list[Reference]:
    found = (subject.reference(o, _first_settings(subject, o)) for o in subject.target.claims)
    return list(filter(None, found))


def describe_claim(subject: Subject, output: str, settings: Settings) -> ClaimInfo:
    claim, reference = subject.target.claims.get(output), subject.reference(output, settings)
    basis, metric = claim.basis if claim else None, subject.is_metric(output)
    if reference is None:
        return ClaimInfo(output=output, reference=None, basis=basis, metric=metric)
    formula = formula_part(reference)
    return ClaimInfo(
        output=output,
        reference=repr(reference),
        formula=(inspect.getdoc(formula) or "").partition("\n")[0],
        paper=formula.paper,
        basis=basis,
        independent=all(part.independent for _, part in parts(reference)),
        metric=metric,
    )


def locate(place: object) -> str | None:
    """ "package/module.py, Class.function" for a function or class; text is kept as it is."""
    if place is None or isinstance(place, str):
        return place
    place = inspect.unwrap(place) if callable(place) else place
    module = str(getattr(place, "__module__", "")).removeprefix("_rlparity_")
    return f"{module.replace('.', '/')}.py, {getattr(place, '__qualname__', type(place).__name__)}"


def shown_path(file: str, module: str, source: Source) -> str:
    """A user's from the folder in which rlparity runs; any other from the one above its package."""
    path = Path(file).resolve()
    is_local = path.is_relative_to(Path.cwd()) and "site-packages" not in path.parts
    if is_local and isinstance(source, FileSource):
        return path.relative_to(Path.cwd()).as_posix()
    return "/".join(path.parts[-1 - module.count(".") - (path.stem == "__init__") :])
