"""A witness names its probe as text, which every later release must read."""

import pytest

from rlparity.worker.checks.poison import Poisoned
from rlparity.worker.checks.twin import ThroughTwin
from rlparity.worker.search.table import parse_probe
from rlparity.worker.targets.loading import SuiteError

WITHOUT_ARGUMENTS = (
    "runs reference paper padding unmasked split order unmodified history empty finite ties"
    " validation detach whole"
)


@pytest.mark.parametrize("text", WITHOUT_ARGUMENTS.split())
def test_each_name_of_the_first_release_is_read_and_written_alike(text):
    assert parse_probe(text).stored() == text


@pytest.mark.parametrize(
    ("text", "probe"),
    [
        ("poison:old_logp:-inf", Poisoned("old_logp", "-inf")),
        ("twin:the loop: unrolled, for loss", ThroughTwin("the loop: unrolled, for loss")),
    ],
)
def test_arguments_are_read_whatever_a_name_holds(text, probe):
    assert (parse_probe(text), probe.stored()) == (probe, text)


def test_a_probe_of_a_later_release_is_refused_by_name():
    with pytest.raises(SuiteError, match="'future', which this rlparity does not have"):
        parse_probe("future:packed")
