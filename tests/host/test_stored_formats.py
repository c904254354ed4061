"""Whatever is written in a stored format reads back the same."""

import json
import math
from dataclasses import fields, is_dataclass, replace
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np
import pytest
import tomli_w
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import rlparity
from rlparity.host.acceptance.accepted_file import Accepted, read_accepted, write_accepted
from rlparity.host.acceptance.rules import pin_change, pin_finding
from rlparity.host.batches.reader import BatchReader
from rlparity.host.limits import MAX_CASES
from rlparity.host.project.config import read_config
from rlparity.model.batch_fields import FIELDS, LOG_PROBS
from rlparity.model.checks import CHECKS
from rlparity.model.findings import Change, Finding
from rlparity.model.run import SCHEMA, Run
from rlparity.model.targets import Upstream
from rlparity.model.witness import Setting
from rlparity.report.json_file import dumps, load

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)

ODD = "\"'\\\n\r\t\0\x7f\x85\u2028\ufeff[]#=é😀"
TEXT = st.text(st.sampled_from(ODD) | st.characters(codec="utf-8"), max_size=8)
# What Python makes of a byte in a path or an argument that is not UTF-8.
ANY_TEXT = TEXT | TEXT.map(lambda text: f"{text}\udcff")
FINITE = st.floats(allow_nan=False, allow_infinity=False)
NON_FINITE = st.sampled_from([math.nan, math.inf, -math.inf])
INTEGERS = st.integers(-(2**63), 2**63 - 1)
ELEMENT = FINITE | INTEGERS | st.booleans() | NON_FINITE.map(str)
ARRAY = ELEMENT | st.lists(ELEMENT | st.lists(ELEMENT, max_size=2), max_size=2)
SCALAR = st.booleans() | INTEGERS | FINITE | TEXT
UPGRADE = Run(
    complete=True, seed=0, upstreams=[Upstream(name="x", version=v, status="live") for v in "12"]
)


def values_of(hint, text):
    """From the model's annotations, so that a field is drawn as soon as it is added."""
    origin, parts = get_origin(hint), get_args(hint)
    if is_dataclass(hint):
        hints = get_type_hints(hint)
        drawn = {each.name: values_of(hints[each.name], text) for each in fields(hint)}
        if hint is Finding:
            drawn["checks"] = st.lists(st.sampled_from(list(CHECKS)), min_size=1, max_size=2)
        return st.builds(hint, **drawn)
    if hint == Setting:
        return st.none() | SCALAR
    if origin is Literal:
        return st.sampled_from(parts)
    if origin in (Union, UnionType):
        return st.one_of([values_of(part, text) for part in parts])
    if origin is list:
        return st.lists(values_of(parts[0], text), max_size=2)
    if origin is dict:
        return st.dictionaries(text, values_of(parts[1], text), max_size=2)
    plain = {Any: ARRAY, str: text, int: INTEGERS, float: st.floats() | NON_FINITE}
    return plain[hint] if hint in plain else st.from_type(hint)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("stored")


@seeded
@given(values_of(Run, ANY_TEXT), values_of(Finding, ANY_TEXT), values_of(Change, ANY_TEXT))
def test_a_result_is_strict_json_and_reads_back(folder, run, finding, change):
    run = replace(run, schema=SCHEMA, findings=[finding], changes=[change])
    json.loads(dumps(run), parse_constant=pytest.fail)
    (folder / "result.json").write_text(dumps(run), encoding="utf-8")
    # Unlike ==, this takes NaN for itself and tells 1 from 1.0 and True.
    assert repr(load(folder / "result.json")) == repr(run)


@seeded
@given(values_of(Finding, TEXT), values_of(Change, TEXT), TEXT.filter(str.strip))
def test_acceptances_read_back_with_any_reason(folder, finding, change, reason):
    accepted = Accepted(
        format=2 if finding.spread or finding.allowed_for else 1,
        finding=[pin_finding(finding, reason, None)],
        change=[pin_change(change, reason, UPGRADE)],
    )
    write_accepted(folder / "accepted.toml", accepted)
    assert repr(read_accepted(folder / "accepted.toml")) == repr(accepted)


@seeded
@given(values_of(Change, ANY_TEXT))
def test_text_that_is_not_unicode_leaves_the_acceptances_readable(folder, change):
    accepted = Accepted(format=1, change=[pin_change(change, "Known.", UPGRADE)])
    write_accepted(folder / "accepted.toml", accepted)
    (entry,) = read_accepted(folder / "accepted.toml").change
    assert entry.summary == change.summary.replace("\udcff", "\\udcff")


TEXTS = st.lists(TEXT, max_size=2)
PROFILES = st.fixed_dictionaries(
    {},
    optional={
        "targets": TEXTS,
        "settings": st.dictionaries(TEXT, SCALAR | st.just(math.inf), max_size=3),
        "config": TEXT,
        "overrides": TEXTS,
        "runs": TEXTS,
    },
)
CONFIGS = st.fixed_dictionaries(
    {},
    optional={
        "format": st.just(1),
        "check": TEXTS,
        "optional": TEXTS,
        "cases": st.integers(0, MAX_CASES),
        "fail_on": st.sampled_from(["wrong", "fragile"]),
        "pins": TEXTS,
        "accepted": TEXT,
        "sources": st.dictionaries(TEXT, TEXT, max_size=2),
        "plugins": st.dictionaries(TEXT, TEXTS, max_size=2),
        "profile": st.dictionaries(TEXT, PROFILES, max_size=2),
    },
)


@seeded
@given(CONFIGS)
def test_a_config_reads_back_from_either_file(folder, table):
    documents = {"rlparity.toml": table, "pyproject.toml": {"tool": {"rlparity": table}}}
    for name, document in documents.items():
        (folder / name).write_text(tomli_w.dumps(document), encoding="utf-8")
        assert read_config(folder / name).model_dump(exclude_unset=True) == table


@st.composite
def batches(draw):
    """By field, a tensor. Masked slots hold anything, NaN too."""
    shape = draw(st.tuples(st.integers(1, 3), st.integers(1, 4)))
    mask = torch.tensor(draw(arrays(bool, shape).filter(np.any)))
    numeric = sorted(FIELDS.keys() - {"mask", "group"})
    batch = {"mask": mask}
    for name in draw(st.lists(st.sampled_from(numeric), min_size=1, max_size=4, unique=True)):
        by_row = FIELDS[name].axis == "row"
        elements = st.floats(-1000, 0 if name in LOG_PROBS else 1000)
        values = torch.tensor(draw(arrays(float, shape[0] if by_row else shape, elements=elements)))
        values = values if by_row else values.where(mask, draw(NON_FINITE | FINITE))
        dtypes = [torch.bfloat16, torch.float16, torch.float32, torch.float64]
        batch[name] = values.to(draw(st.sampled_from(dtypes)))
    return batch


@seeded
@given(batches(), st.sampled_from(["batch.safetensors", "batch.npz"]), st.data())
def test_a_saved_batch_reads_back_under_any_of_its_names(folder, batch, file, data):
    named = {data.draw(st.sampled_from([k, *FIELDS[k].aliases])): x for k, x in batch.items()}
    rows = len(batch["mask"])
    labels = data.draw(st.lists(st.sampled_from(["a", "b", "é"]), min_size=rows, max_size=rows))
    read = BatchReader(rlparity.save_batch(folder / file, named, uid=labels)).fields()
    group = read.pop("group")
    assert (group[:, None] == group).tolist() == [[a == b for b in labels] for a in labels]
    assert read.keys() == batch.keys()
    for name, tensor in batch.items():
        np.testing.assert_array_equal(read[name], tensor.double().numpy())
