"""`--jobs 2` against `--jobs 1` on the whole catalogue."""

from catalogue import whole_catalogue


def measure(small: bool = False) -> dict[str, object]:
    one, two = (sum(run.seconds for run in whole_catalogue(jobs, small)) for jobs in (1, 2))
    return {
        "targets": sum(len(run.costs) for run in whole_catalogue(1, small)),
        "seconds with one job": one,
        "seconds with two jobs": two,
        "speed-up": one / two,
    }
