"""Every adapter has the same three rooms, and imports run from targets to claims to drivers.

One whose framework has a training command also has `run`, which reads it.
"""

import re

import pytest
from doc_examples import ROOT

from rlparity.api import Release

ADAPTERS = sorted(path.parent for path in (ROOT / "adapters").glob("*/upstream.toml"))
MAY_NOT_NAME = {
    "drivers": r"rlparity\.references|\b(claims|targets)\b",
    "claims": r"\btargets\b",
    "targets": r"rlparity\.references",
    "run": r"rlparity\.references|\btargets\b",
}


def room_of(path):
    """A training step's folder has the same three, with each of its other files a driver."""
    first, *rest = (part.removesuffix(".py") for part in path.parts)
    if first == "step":
        return rest[0] if rest[0] in MAY_NOT_NAME else "drivers"
    return "drivers" if first == "eras" else first  # It chooses among the drivers of both kinds.


@pytest.mark.parametrize("adapter", ADAPTERS, ids=lambda path: path.name)
def test_an_adapter_has_three_rooms_and_only_its_claims_know_references(adapter):
    files = [path.relative_to(adapter) for path in adapter.rglob("*.py")]
    rooms = {path: room_of(path) for path in files}
    assert {*rooms.values(), "run"} == {"__init__", *MAY_NOT_NAME}
    strays = [
        (path, line)
        for path, room in rooms.items()
        for line in (adapter / path).read_text(encoding="utf-8").splitlines()
        if room != "__init__"
        and line.lstrip().startswith("from rlparity")
        and re.search(MAY_NOT_NAME[room], line)
    ]
    assert strays == []


@pytest.mark.parametrize(
    ("number", "entry"),
    [((0, 4), "first"), ((0, 7), "first"), ((0, 7, 1), "second"), ((0, 10), "third")],
)
def test_a_release_picks_the_latest_entry_that_it_has_reached(number, entry):
    table = {(0, 9): "third", (0, 5): "first", (0, 7, 1): "second"}
    assert Release(name="some", version="any", number=number).pick(table) == entry
