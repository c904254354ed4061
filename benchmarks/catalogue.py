"""The warm runs of the pins' function targets, made once and shared by several benchmarks."""

from functools import cache

from live import source_arguments, source_of
from recorded_check import Recorded, record

from rlparity.host.upstreams.environments import resolve
from rlparity.host.upstreams.spec import find_upstream, upstream_names

MAIN = ("torchrl", "verl", "prime-rl", "trinity")
LEFT_OUT = ("liger",)
"""Its time is that of Triton's interpreter, and says nothing of ours."""


def reachable(main: bool, small: bool) -> list[str]:
    """An upstream that lives in git takes part only if a local clone is given."""
    if small:
        return ["torchrl" if main else "openrlhf"]
    names = MAIN if main else [name for name in upstream_names() if name not in (*MAIN, *LEFT_OUT)]
    return [name for name in names if source_of(name) or not find_upstream(name).from_git]


@cache
def warm_run(main: bool, jobs: int, small: bool) -> Recorded:
    specs = [find_upstream(name) for name in reachable(main, small)]
    for spec in specs:
        resolve(spec, spec.pin, source_of(spec.name))
    pins = [f"{spec.name}=={spec.pin}" for spec in specs]
    cut = ["--cases=2", "--shard=1/20"] if small else []
    return record(*pins, *source_arguments(), f"--jobs={jobs}", "--no-steps", *cut)


def whole_catalogue(jobs: int, small: bool) -> list[Recorded]:
    return [warm_run(main, jobs, small) for main in (True, False)]
