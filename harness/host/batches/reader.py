"""From the arrays of a user's file to validated fields under our own names."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from rlparity.host.batches.formats import Values, stored_arrays
from rlparity.host.errors import UsageError
from rlparity.model.batch_fields import FIELDS, LOG_PROBS, TOOL_MASK, meaning_of

MOST_SLOTS = 2**26
MOST_ROWS = 2**16
_ROUNDING_ABOVE_ZERO = 1e-2


class BatchReader:
    """Shapes and names are judged before any number is loaded."""

    def __init__(self, path: Path) -> None:
        self.path, self.stored = path, stored_arrays(path)
        self.keys = self._keys_by_field()
        """The file's names for each field. Where there are several, they must hold the same."""
        self.rows, self.width = self._size()
        for field, keys in self.keys.items():
            for key in keys:
                self._require_shape(field, key)

    @property
    def ignored(self) -> list[str]:
        return sorted(set(self.stored).difference(*self.keys.values()))

    def fields(self) -> dict[str, Values]:
        mask = self._one("mask", None)
        if TOOL_MASK in self.keys:
            mask = mask & self._one(TOOL_MASK, None)
        if not mask.any():
            raise self._error(f"{self.keys['mask'][0]} is false everywhere, so there is no token")
        others = [field for field in FIELDS if field in self.keys and field != "mask"]
        return {"mask": mask} | {field: self._one(field, mask) for field in others}

    def _error(self, text: str) -> UsageError:
        return UsageError(f"{self.path}: {text}.")

    def _keys_by_field(self) -> dict[str, list[str]]:
        keys: dict[str, list[str]] = defaultdict(list)
        for key in sorted(self.stored):
            if meaning := meaning_of(key):
                keys[meaning].append(key)
        last_resort, either = keys.pop("last_resort_mask", []), keys.pop("either_policy", [])
        if "mask" not in keys and last_resort:
            keys["mask"] = last_resort
        open_meanings = [field for field in ("logp", "old_logp") if field not in keys]
        if either and len(open_meanings) == 2:
            raise self._error(
                f"{either[0]} is ambiguous: it may be logp (the trained policy's) or old_logp "
                "(the sampling policy's). Save it under one of these names"
            )
        if either and open_meanings:
            keys[open_meanings[0]] = either
        held = f"It holds {_listed(self.stored)}"
        if "mask" not in keys:
            raise self._error(f"no mask, nor {_listed(FIELDS['mask'].aliases)}. {held}")
        if keys.keys() <= {"mask", TOOL_MASK}:
            raise self._error(f"no logp, nor any other field besides the mask. {held}")
        return dict(keys)

    def _size(self) -> tuple[int, int]:
        key = self.keys["mask"][0]
        shape = _squeezed(self.stored[key].shape)
        if len(shape) not in (1, 2) or min(shape) < 1:
            raise self._error(f"{key} has shape {list(shape)}, not rows × width")
        rows, width = shape if len(shape) == 2 else (1, shape[0])
        if rows * width > MOST_SLOTS or rows > MOST_ROWS:
            raise self._error(
                f"{rows:,} × {width:,} is past the limit of {MOST_SLOTS:,} slots and "
                f"{MOST_ROWS:,} rows. Save fewer rows"
            )
        return rows, width

    def _require_shape(self, field: str, key: str) -> None:
        rows, width, shape = self.rows, self.width, self.stored[key].shape
        by_row: list[tuple[int, ...]] = [(rows,), (rows, 1), *([()] if rows == 1 else [])]
        by_slot: list[tuple[int, ...]] = [(rows, width), *([(width,)] if rows == 1 else [])]
        allowed = by_row if field in FIELDS and FIELDS[field].axis == "row" else by_slot
        if field == "advantages":
            allowed = by_slot + by_row
        if _squeezed(shape) in allowed:
            return
        hint = ""
        if field == "rewards" and _squeezed(shape) in by_slot:
            hint = ". Save rewards by token as token_rewards"
        elif meaning_of(self.keys["mask"][0]) == "last_resort_mask":
            hint = ". Save the mask of the response's tokens as mask"
        raise self._error(
            f"{key} has shape {list(shape)}, but {self.keys['mask'][0]} has {[rows, width]}, "
            f"so it must be {list(allowed[0])}{f' or {[rows]}' * (field == 'advantages')}{hint}"
        )

    def _one(self, field: str, mask: Values | None) -> Values:
        first, *others = self.keys[field]
        values = self._normalised(field, first, mask)
        for other in others:
            if not np.array_equal(values, self._normalised(field, other, mask), equal_nan=True):
                raise self._error(
                    f"{field} is ambiguous: {first} and {other} both name it, and they differ. "
                    f"Save one of them, as {field}"
                )
        return values

    def _normalised(self, field: str, key: str, mask: Values | None) -> Values:
        values = self.stored[key].load()
        if field == "group" and values.dtype.kind in "biufUS":
            labels = np.unique(values.reshape(-1), return_inverse=True)[1]
            return labels.astype(np.int64)
        if values.dtype.kind not in "biuf":
            raise self._error(f"{key} holds {values.dtype}, not real numbers")
        if mask is None:
            values = values.reshape(self.rows, self.width)
            self._require(key, values, (values == 0) | (values == 1), "a mask holds only 0 and 1")
            return values.astype(bool)
        is_double = values.dtype.kind == "f" and values.dtype.itemsize >= 8
        values = values.astype(np.float64 if is_double else np.float32).reshape(self.rows, -1)
        if FIELDS[field].axis == "row":
            self._require(key, values[:, 0], np.isfinite(values[:, 0]), "it must be finite")
            return values[:, 0]
        values = np.broadcast_to(values, mask.shape)
        self._require(key, values, np.isfinite(values) | ~mask, "a valid token must be finite")
        if field in LOG_PROBS:
            fine = (values <= _ROUNDING_ABOVE_ZERO) | ~mask
            self._require(key, values, fine, "a log-prob is at most 0")
        return values

    def _require(self, key: str, values: Values, fine: Values, rule: str) -> None:
        if not fine.all():
            place = np.unravel_index(fine.argmin(), fine.shape)
            raise self._error(f"{key}{list(map(int, place))} is {values[place]:g}, but {rule}")


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Without trailing dimensions of size 1 past the second."""
    return shape[:2] if all(size == 1 for size in shape[2:]) else shape


def _listed(names: Iterable[str]) -> str:
    shown = [name if name.isprintable() else ascii(name) for name in names]
    return ", ".join(name[:60] for name in shown[:20]) + ", ..." * (len(shown) > 20) or "nothing"
