"""Which functions of a user's file are targets, and under which names."""

import pytest
from in_process import check, outcomes

from rlparity.model.requests import FileSource
from rlparity.worker.suite import SuiteError, load_suite

HEAD = """
import rlparity, torch
from rlparity.references import BehaviourCloning

mark = rlparity.target(BehaviourCloning(aggregation="token_sum"))
"""
LOSS = "@mark\ndef loss(batch):\n    return -batch.logp[batch.mask].sum()\n"


def suite_of(folder, text):
    (folder / "named.py").write_text(HEAD + text)
    return load_suite(FileSource(path=str(folder / "named.py")))


def test_an_alias_is_no_second_target_and_an_unnamed_one_is_not_lost(tmp_path):
    text = f"first = None\n{LOSS}first = loss\nmade = mark(lambda b: 0)\n[mark(lambda b: 1)]"
    ids = list(suite_of(tmp_path, text).catalogue.targets)
    assert ids == ["named/loss", "named/made", "named/<lambda>"]


def test_a_reused_name_is_refused(tmp_path):
    with pytest.raises(SuiteError, match="two targets with the id named/loss"):
        suite_of(tmp_path, LOSS + LOSS)


def test_a_decorator_above_the_mark_is_part_of_the_target(tmp_path):
    suite = suite_of(tmp_path, f"@torch.no_grad()\n{LOSS}")
    assert list(suite.catalogue.targets) == ["named/loss"]
    assert outcomes(check(suite.subject("named/loss").target, cases=0))["gradient"] == "fail"
