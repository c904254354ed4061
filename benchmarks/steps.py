"""Each framework's training steps alone, and then the whole catalogue with them: warm, two jobs."""

from catalogue import LEFT_OUT, reachable
from live import source_arguments, source_of
from recorded_check import record

from rlparity.host.upstreams.environments import resolve
from rlparity.host.upstreams.spec import find_upstream

WITHOUT_STEPS = ("torchrl", "liger")


def measure(small: bool = False) -> dict[str, object]:
    names = (
        ["openrlhf"] if small else [*reachable(True, False), *reachable(False, False), *LEFT_OUT]
    )
    specs = [find_upstream(name) for name in names]
    for spec in specs:
        resolve(spec, spec.pin, source_of(spec.name))
    pins = {spec.name: f"{spec.name}=={spec.pin}" for spec in specs}
    common, figures = [*source_arguments(), "--jobs=2"], {}
    for name in (name for name in names if name not in WITHOUT_STEPS):
        run = record(pins[name], "-k", f"{name}/step{'/critic' * small}", *common)
        figures[f"{name}: targets"] = len(run.costs)
        figures[f"{name}: cases"] = run.cases
        figures[f"{name}: seconds"] = run.seconds
        figures[f"{name}: peak memory of a rank, MB"] = run.peak_rank_megabytes
    if not small:
        whole = record(*pins.values(), *common)
        figures |= {"all: targets": len(whole.costs), "all: seconds": whole.seconds}
        on_cures = sum(cost.seconds_on_cures for cost in whole.costs)
        added = on_cures / (whole.seconds_in_search - on_cures)
        figures["all: added to the search by lines, sizes and cures, %"] = 100 * added
    return figures
