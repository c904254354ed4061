"""Calls a case, and the time that a run spends outside those calls, on the real targets."""

from collections import defaultdict

from catalogue import whole_catalogue
from recorded_check import Cost


def measure(small: bool = False) -> dict[str, object]:
    runs = whole_catalogue(1, small)
    by_upstream: defaultdict[str, list[Cost]] = defaultdict(list)
    for cost in (cost for run in runs for cost in run.costs):
        by_upstream[cost.target.partition("/")[0]].append(cost)
    everything = [cost for costs in by_upstream.values() for cost in costs]
    figures: dict[str, object] = {}
    for name, costs in (by_upstream | {"all": everything}).items():
        cases, calls = sum(c.cases for c in costs), sum(c.calls for c in costs)
        whole, inside = sum(c.seconds for c in costs), sum(c.seconds_in_target for c in costs)
        figures[f"{name}: calls a case"] = calls / cases
        figures[f"{name}: ms a call"] = 1e3 * inside / calls
        figures[f"{name}: overhead, ms a case"] = 1e3 * (whole - inside) / cases
        figures[f"{name}: whole time over time in calls"] = whole / inside
    return figures | {"peak memory of a worker, MB": max(run.peak_megabytes for run in runs)}
