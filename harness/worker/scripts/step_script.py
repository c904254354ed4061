"""The body of a script for a finding in a training step, and the function that it calls.

A step needs ranks and the float64 model, so its script needs rlparity too.
"""

from dataclasses import asdict
from pathlib import Path
from pprint import pformat

from rlparity.model.findings import Finding
from rlparity.model.requests import FileSource
from rlparity.worker.scripts.driver import literal, surrounded
from rlparity.worker.scripts.paths import FINDER, found
from rlparity.worker.targets.subject import Subject


def step_script(subject: Subject, finding: Finding) -> tuple[str, str]:
    """What it needs, in words, and its code."""
    source, witness = subject.source, finding.witness
    case = asdict(witness.case)
    batch, settings = case.pop("batch"), case.pop("settings")
    arguments = {
        "output": finding.output,
        "check": witness.check,
        "probe": witness.probe,
        "allowed": [asdict(cause) for cause in finding.allowed_causes],
        "case": case,
    }
    if isinstance(source, FileSource):
        needs, place = (
            f"transformers and {Path(source.path).name}",
            f'{{"path": {found(source.path)}}}',
        )
    else:
        needs, described = f"{source.release.name} {source.release.version}", asdict(source)
        plugins = [found(p) if p.endswith(".py") else literal(p) for p in described.pop("plugins")]
        place = literal(described) + f' | {{"plugins": [{", ".join(plugins)}]}}' * bool(plugins)
    lines = [
        "import rlparity",
        "",
        f"settings = {literal(settings)}  # those that are not the default",
        "# -1 is no token. The model's weights follow from `tied` and `drift`.",
        f"rollouts = {pformat(batch, width=88, sort_dicts=False)}",
        "",
        "rlparity.rerun_step(",
        *(f"    {each}," for each in (literal(subject.id), "rollouts", "settings")),
        f"    source={place},",
        *(f"    {k}={literal(v)}," for k, v in arguments.items()),
        ")",
    ]
    code = "\n".join(lines)
    code = f"{FINDER}\n{code}" if isinstance(source, FileSource) else surrounded(code, source)
    return f"rlparity, {needs}", code
