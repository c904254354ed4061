"""A warm `rlparity check` of the four main pins, with two jobs."""

from catalogue import reachable, warm_run


def measure(small: bool = False) -> dict[str, object]:
    run = warm_run(True, 2, small)
    return {
        "upstreams": ", ".join(reachable(True, small)),
        "targets": len(run.costs),
        "cases": run.cases,
        "seconds": run.seconds,
        "cases a second": run.cases / run.seconds,
        "peak memory of a worker, MB": run.peak_megabytes,
    }
