"""Phrases that every format shares, so that they all say the same."""

import json
import re
from collections.abc import Iterable

from rlparity.model.findings import Impact, Line, Stage
from rlparity.model.witness import Array, Settings
from rlparity.redaction import redacted

# Controls that move a terminal's cursor, reorder text, or are not allowed in XML or UTF-8.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)

SAME_DIRECTION = 0.99999


def printable(text: str) -> str:
    """The text with its control characters spelled out, as in `\\x1b`, and no credential."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], redacted(text))


def one_line(text: str, limit: int | None = None) -> str:
    line = " ".join(printable(text).split())
    return line if limit is None or len(line) <= limit else line[: limit - 1] + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[str], limit: int = 4) -> str:
    distinct = list(dict.fromkeys(names))
    if len(distinct) <= limit + 1:
        return ", ".join(distinct)
    return f"{', '.join(distinct[:limit])} and {len(distinct) - limit} more"


def number(value: Array) -> str:
    if isinstance(value, float):
        return f"{value + 0.0:.6g}"
    return "n/a" if value is None else str(value)


def settings_text(settings: Settings) -> str:
    return ", ".join(
        f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in settings.items()
    )


def stage_text(stage: Stage | None) -> str:
    where = {
        "advantages": "the advantages",
        "log-probs": "the log-probs: in the forward pass, or on the way from logits",
        "loss": "the loss",
        "accumulation": "accumulation and reduction, over rows, micro-batches or ranks",
    }
    return f"The fault lies in {where[stage]}." if stage else ""


def line_place(line: Line) -> str:
    return f"{line.file}:{line.number}"


def line_text(line: Line) -> str:
    return f"{line_place(line)}: {one_line(line.code, 160)}"


def effect_text(impact: Impact) -> str:
    """What the figures mean for training."""
    cosine, ratio = impact.gradient_cosine, impact.gradient_norm_ratio
    if cosine is None or ratio is None or (cosine > SAME_DIRECTION and abs(ratio - 1) < 1e-3):
        return ""
    if cosine > SAME_DIRECTION:
        return "A constant factor: Adam hides it, except against the loss's other terms."
    return "It changes the direction."


def impact_text(impact: Impact) -> str:
    parts = []
    if impact.value_before is not None and impact.value_after is not None:
        parts.append(f"value {number(impact.value_before)} → {number(impact.value_after)}")
    if impact.gradient_norm_ratio is not None:
        parts.append(f"gradient norm ×{impact.gradient_norm_ratio:.4g}")
    if impact.gradient_cosine is not None:
        parts.append(f"cosine {impact.gradient_cosine:.4f}")
    if impact.largest_error is not None:
        parts.append(f"entries off by up to {impact.largest_error:.3g}")
    if impact.shows_on is not None:
        figures = f": {', '.join(parts)}" * bool(parts)
        return f"Occurs on {impact.shows_on or 'none'} of {impact.on}{figures}."
    if impact.shows is not None:
        return f"On {impact.on}: {'; '.join(filter(None, [', '.join(parts), place_text(impact)]))}."
    return f"On {impact.on}: {', '.join(parts) or 'nothing could be measured'}."


def place_text(impact: Impact) -> str:
    """Where in a saved batch a finding shows."""
    if not impact.shows:
        return "" if impact.shows is None else "it does not show on this batch"
    if (impact.token_count or 0) > len(impact.tokens):
        rows = f"row{'s' * (len(impact.rows) > 1)} {some(map(str, impact.rows))}"
        return f"it shrinks to {impact.token_count:,} tokens in {rows}"
    columns: dict[int, list[str]] = {row: [] for row in impact.rows}
    for row, column in impact.tokens:
        columns.setdefault(row, []).append(str(column))
    places = [
        f"row {row}" + (f" (column{'s' * (len(each) > 1)} {some(each)})" if each else "")
        for row, each in columns.items()
    ]
    return f"it shrinks to {some(places)}"
