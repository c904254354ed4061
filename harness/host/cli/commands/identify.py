"""`rlparity identify`."""

from typer import Exit

from rlparity.host.cli import options
from rlparity.host.cli.one_target import open_target, parse_settings
from rlparity.host.progress import say
from rlparity.model.requests import IdentifyTarget, Identity


def identify(
    target: options.TargetName,
    assignments: options.Assignments = None,
    seed: options.FixedSeed = 0,
    source: options.Sources = None,
    installed: options.Installed = False,
    config: options.ConfigFile = None,
    timeout: options.TimeLimit = 600.0,
) -> None:
    """Find the reference, and its fields, that a target or a function of a batch computes."""
    project = options.open_project(config, source)
    with open_target(target, project, installed, timeout, unmarked=True) as (worker, info):
        settings = parse_settings(assignments, info)
        found = worker.ask(IdentifyTarget(target=info.id, settings=settings, seed=seed))
    for identity in found:
        say(f"{info.id}  {identity.output}  ({info.version})", "bold")
        for line in _lines(identity):
            say(f"  {line}")
    # An output that these settings switch off is no failure while another can be searched.
    searched = [identity for identity in found if identity.error is None]
    raise Exit(3 if not searched else 0 if all(each.reference for each in searched) else 1)


def _lines(identity: Identity) -> list[str]:
    if identity.error is not None:
        return [f"Not searched: {identity.error}."]
    if identity.reference is None:
        return ["None fits.", *identity.remarks]
    return [identity.reference, f"Confirmed on {identity.cases} fresh cases.", *identity.remarks]
