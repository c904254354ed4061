"""Properties of the shrinker, and of a case's stored form."""

import json
import math
from dataclasses import asdict, replace
from typing import get_args

import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from in_process import subject_of

from rlparity.api import Domain, Option, Target
from rlparity.families.transformations import Transformations
from rlparity.model import recipe as regimes
from rlparity.model.witness import StoredCase
from rlparity.worker.cases.generate import build_case
from rlparity.worker.cases.shrink import shrink
from rlparity.worker.cases.storing import restore_case, store_case

quick = settings(max_examples=60, derandomize=True, database=None, deadline=None)
MARK = -77.0
RECIPES = st.builds(
    regimes.Recipe,
    rows=st.integers(1, 24),
    width=st.integers(1, 40),
    layout=st.sampled_from(get_args(regimes.Layout)),
    groups=st.sampled_from(get_args(regimes.Groups)),
    parts=st.sampled_from(get_args(regimes.Parts)),
    dtype=st.sampled_from(["float32", "float64"]),
    steps=st.integers(1, 4),
    seed=st.integers(0, 2**31),
)
DOMAINS = st.sampled_from(
    [
        Domain(),
        Domain(padding="right", holes=False, empty_rows=False),
        Domain(padding="none"),
        Domain(pairs=True),
        Domain(groups="equal", min_group=2),
    ]
)


def subject_in(domain, **more):
    return subject_of(Target(run_step=print, ranks=True, domain=domain, **more))


def marked(case, data):
    """One valid token gets a log-prob that no other has."""
    row, column = data.draw(st.sampled_from(case.mask.nonzero().tolist()))
    logp = case.tensors["logp"].clone()
    logp[row, column] = MARK
    return case.having(logp=logp), row * case.mask.shape[1] + column


def has_the_mark(case):
    return bool((case.tensors["logp"][case.mask] == MARK).any())


@quick
@given(RECIPES, st.data())
def test_a_fault_in_one_token_shrinks_to_that_token_and_its_place(recipe, data):
    subject = subject_in(Domain())
    case, place = marked(build_case(subject, recipe, {}), data)
    origin = torch.arange(case.mask.numel()).view(case.mask.shape)
    small = shrink(replace(case, origin=origin), subject.transform, has_the_mark)
    assert (small.tensors["logp"].tolist(), small.origin.tolist()) == ([[MARK]], [[place]])
    assert (small.split, small.earlier) == ([[[0]]], ())


@quick
@given(RECIPES, DOMAINS, st.integers(1, 6), st.data())
def test_only_whole_cases_of_the_domain_are_tried_and_the_last_still_fails(
    recipe, domain, least, data
):
    subject, tried = subject_in(domain), []
    case, _ = marked(build_case(subject, recipe, {}), data)
    least, before = min(least, int(case.mask.sum())), case.tensors["logp"].clone()

    def fails(each):
        tried.append(each)
        return has_the_mark(each) and each.mask.sum() >= least

    small = shrink(case, subject.transform, fails)
    assert len(tried) <= Transformations.attempts
    assert fails(small)
    assert torch.equal(case.tensors["logp"], before)
    for each in tried:
        assert domain.admits(each.tensors)
        rows = sorted(row for rank in each.split for part in rank for row in part)
        assert rows == list(range(len(each.mask)))
        assert {len(tensor) for tensor in each.tensors.values()} == {len(rows)}


@quick
@given(RECIPES, DOMAINS, st.sampled_from([math.nan, math.inf, 1e-30, 0.1]))
def test_a_case_comes_back_from_strict_json_bit_for_bit(recipe, domain, filler):
    subject = subject_in(domain)
    case = subject.transform.with_filler(build_case(subject, recipe, {}), "logp", filler)
    text = json.dumps(asdict(store_case(case, case.tensors)), allow_nan=False)
    back = restore_case(subject, StoredCase(**json.loads(text)))
    torch.testing.assert_close(
        [back.tensors, *back.earlier], [case.tensors, *case.earlier], rtol=0, atol=0, equal_nan=True
    )
    assert (back.pad, back.split, back.seed) == (case.pad, case.split, case.seed)


def test_an_infinite_setting_that_json_holds_as_text_is_a_number_again():
    subject = subject_in(Domain(), options={"cap": Option(2.0), "norm": Option("l2", ["inf"])})
    stored = store_case(build_case(subject, regimes.Recipe(), {}), ["mask"])
    back = restore_case(subject, replace(stored, settings={"cap": "inf", "norm": "inf"}))
    assert back.settings == {"cap": math.inf, "norm": "inf"}
