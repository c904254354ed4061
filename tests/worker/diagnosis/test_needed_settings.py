"""A finding names the settings that its fault needs, whichever case showed it first."""

import pytest
from in_process import check, earlier, wrong
from quality.loss_parts import token_mean

from rlparity.api import Claim, Option, Target
from rlparity.model.recipe import Recipe
from rlparity.references import BehaviourCloning
from rlparity.worker.cases.schedule import Planned
from rlparity.worker.search import collect

ODD = 77
SPOILT = {"diagnosed": lambda loss: 2 * loss, "undiagnosed": lambda loss: loss + loss.sin()}


def findings(monkeypatch, is_faulty, spoil=SPOILT["diagnosed"], **plan):
    """The only planned case has all three switches on."""

    def run(batch, settings):
        loss = token_mean(-batch.logp, batch.mask)
        return spoil(loss) if is_faulty(len(batch.mask) == ODD, **settings) else loss

    planned = [Planned(Recipe(rows=ODD), dict.fromkeys("abc", True))]
    monkeypatch.setattr(collect, "fixed_cases", lambda *_: planned)
    claims = {"loss": Claim(BehaviourCloning(aggregation="token_mean"))}
    target = Target(run=run, claims=claims, options=dict.fromkeys("abc", Option(False, [True])))
    return wrong(check(target, cases=0, **plan))


@pytest.mark.parametrize("spoil", SPOILT.values(), ids=SPOILT)
@pytest.mark.parametrize(
    ("is_faulty", "needed"),
    [
        (lambda is_odd, a, b, c: a and b and (c or not is_odd), "ab"),
        (lambda is_odd, a, b, c: is_odd and c and (a or not b), "c"),
        (lambda is_odd, a, b, c: a and b and c, "abc"),
    ],
    ids=["only that case needs c", "a is needed only beside b", "all are needed"],
)
def test_it_names_no_setting_without_which_the_fault_shows_too(
    monkeypatch, is_faulty, needed, spoil
):
    (finding,) = findings(monkeypatch, is_faulty, spoil)
    assert finding.settings == finding.witness.case.settings == dict.fromkeys(needed, True)


def test_an_accepted_finding_keeps_the_settings_of_its_id(monkeypatch):
    (before,) = findings(monkeypatch, lambda is_odd, a, b, c: is_odd and a and b and c)
    (now,) = findings(
        monkeypatch,
        lambda is_odd, a, b, c: a and b and (c or not is_odd),
        earlier=[earlier(before)],
    )
    assert now.id == before.id
