import pytest
from in_process import subject_of

import rlparity
from rlparity.causes.scale import PaddedSize
from rlparity.model.recipe import Recipe
from rlparity.references import BehaviourCloning
from rlparity.worker.checks.value import AgainstReference
from rlparity.worker.diagnosis.diagnose import diagnose
from rlparity.worker.diagnosis.votes import Evidence
from rlparity.worker.rule.trial import Examiner

PADDED = (PaddedSize(),)


@rlparity.target(BehaviourCloning(aggregation="token_mean"))
def padded_when_narrow(batch):
    count = batch.mask.numel() if batch.mask.shape[1] < 10 else batch.mask.sum()
    return -batch.logp.where(batch.mask, 0).sum() / count


def evidence(**recipe):
    trial = Examiner(subject_of(padded_when_narrow)).trial(Recipe(**recipe), {})
    return Evidence("loss", [trial], [AgainstReference()], ())


@pytest.mark.parametrize(
    ("accepted", "fresh", "diagnosis"),
    [
        ([], {"layout": "full"}, None),
        ([PADDED], {"layout": "full"}, PADDED),
        ([PADDED], {"width": 12}, None),
    ],
    ids=["new", "accepted", "accepted, and fresh cases contradict it"],
)
def test_one_failing_case_confirms_only_an_accepted_cause(accepted, fresh, diagnosis):
    witness = evidence()
    assert witness.failures
    assert diagnose(witness, lambda: evidence(**fresh), accepted) == diagnosis
