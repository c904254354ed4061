"""A setting is tried on a case that has a gradient, unless the lack of one is the fault."""

import pytest
from in_process import subject_of

from rlparity.api import Claim, Target
from rlparity.model.recipe import Recipe
from rlparity.model.requests import Plan
from rlparity.references import BehaviourCloning
from rlparity.worker.cases.schedule import Planned
from rlparity.worker.diagnosis.triage import CheckSearch
from rlparity.worker.rule.trial import Examiner


def gated(batch, settings):
    return -batch.logp.where(batch.mask, 0).sum() * (len(batch.mask) == 5)


@pytest.mark.parametrize(
    ("claim", "spares", "taken"),
    [(None, [3, 5, 6], 5), (None, [3], 2), (BehaviourCloning(aggregation="token_sum"), [5], 2)],
)
def test_which_case_is_taken(claim, spares, taken):
    subject = subject_of(Target(run=gated, claims={"loss": Claim(claim)}))
    search = CheckSearch(Examiner(subject), Plan(seed=0, recipes=[]))
    planned = Planned(Recipe(rows=2), {}, spares=[Recipe(rows=n) for n in spares])
    assert len(search.first_that_trains(planned).case.mask) == taken
