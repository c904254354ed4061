"""The user's saved batches: described for the report, and laid out for workers to map."""

import json
import os
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rlparity.host.batches.formats import Values
from rlparity.host.batches.reader import BatchReader
from rlparity.host.errors import Unavailable
from rlparity.model.run import PROFILE_CLIP, BatchProfile

_BYTES_A_SLOT = 500
_QUANTILES = {"min": 0.0, "1%": 0.01, "median": 0.5, "99%": 0.99, "max": 1.0}


@dataclass(frozen=True)
class Staged:
    folders: list[str]
    """For `Plan.batches`."""
    profiles: list[BatchProfile]

    @property
    def slots(self) -> int:
        return sum(profile.rows * profile.width for profile in self.profiles)

    def fitting_jobs(self, jobs: int) -> int:
        """At most `jobs` workers, and few enough for half of the machine's memory."""
        largest = max((profile.rows * profile.width for profile in self.profiles), default=1)
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        return max(1, min(jobs, memory // 2 // (largest * _BYTES_A_SLOT)))


@contextmanager
def staged(paths: Sequence[Path]) -> Iterator[Staged]:
    """The folders last as long as the block."""
    paths = list({path.resolve(): path for path in paths}.values())
    readers = [BatchReader(path) for path in paths]
    taken = Counter(path.name for path in paths)
    with tempfile.TemporaryDirectory(prefix="rlparity-batches-") as scratch:
        folders = [Path(scratch, str(index)) for index in range(len(paths))]
        profiles = [
            _stage(reader, path.name if taken[path.name] == 1 else str(path), folder)
            for reader, path, folder in zip(readers, paths, folders, strict=True)
        ]
        yield Staged(list(map(str, folders)), profiles)


def _stage(reader: BatchReader, name: str, folder: Path) -> BatchProfile:
    fields = reader.fields()
    # Only masked slots can hold these. Left there, they would fail every check and not `poison`.
    replaced = {
        key: n for key, values in fields.items() if (n := int((~np.isfinite(values)).sum()))
    }
    fields |= {key: np.nan_to_num(fields[key], nan=0, posinf=0, neginf=0) for key in replaced}
    layout = {key: {"dtype": v.dtype.name, "shape": v.shape} for key, v in fields.items()}
    try:
        folder.mkdir()
        for key, values in fields.items():
            np.ascontiguousarray(values).tofile(folder / key)
        described = {"name": name, "fields": layout, "replaced": bool(replaced)}
        (folder / "batch.json").write_text(json.dumps(described))
    except OSError as error:
        raise Unavailable(f"{name} cannot be copied to {folder}: {error}; set TMPDIR") from None
    return replace(_profile(name, reader, fields), non_finite_filler=replaced)


def _profile(name: str, reader: BatchReader, fields: dict[str, Values]) -> BatchProfile:
    mask, clipped, quantiles, effective = fields["mask"], None, {}, None
    if "logp" in fields and "old_logp" in fields:
        log_ratio = fields["logp"][mask].astype(np.float64) - fields["old_logp"][mask]
        found = np.quantile(log_ratio, list(_QUANTILES.values()))
        quantiles = dict(zip(_QUANTILES, map(float, found), strict=True))
        weights = np.exp(log_ratio - log_ratio.max())
        effective = float(weights.mean() ** 2 / (weights**2).mean())
        if "advantages" in fields:
            advantages = fields["advantages"][mask]
            above = (log_ratio > np.log1p(PROFILE_CLIP)) & (advantages > 0)
            below = (log_ratio < np.log1p(-PROFILE_CLIP)) & (advantages < 0)
            clipped = float((above | below).mean())
    return BatchProfile(
        name=name,
        rows=reader.rows,
        width=reader.width,
        padding_share=float(1 - mask.mean()),
        clipped_share=clipped,
        log_ratio_quantiles=quantiles,
        effective_sample_share=effective,
        fields={field: keys[0] for field, keys in reader.keys.items()},
        ignored=reader.ignored,
    )
