"""A known fault under further settings stays one finding, and a new one there does not hide."""

import pytest
from in_process import check, wrong
from quality.loss_parts import log_ratio, token_mean

from rlparity.api import Claim, Option, Target
from rlparity.model.recipe import Recipe
from rlparity.references import KL, BehaviourCloning, Scaled, Sum
from rlparity.worker.cases.schedule import Planned
from rlparity.worker.search import collect

CLONING = BehaviourCloning(aggregation="token_mean")


def with_a_penalty(settings):
    penalty = Scaled(inner=KL(estimator="k2", aggregation="token_mean"), factor=0.5)
    return Sum(first=CLONING, second=penalty) if settings["kl"] else CLONING


def summed_under_one_mode(spoil):
    """Only the first term is a mean within each micro-batch, and only with `local`."""

    def run_step(ranks, settings):
        parts = [part for rank in ranks for part in rank]
        tokens, loss = max(sum(int(each.mask.sum()) for each in parts), 1), 0
        for part in parts:
            share = part.mask.sum() / tokens
            loss += token_mean(-part.logp, part.mask) * (1 if settings["local"] else share)
            penalty = token_mean(log_ratio(part, "ref_logp") ** 2 / 4, part.mask) * share
            loss += penalty * settings["kl"] * (spoil(parts) if settings["local"] else 1)
        return loss

    options = {name: Option(False, [True]) for name in ("local", "kl")}
    return Target(run_step=run_step, claims={"loss": Claim(with_a_penalty)}, options=options)


def test_a_sound_term_beside_the_faulty_one_is_no_second_finding():
    (finding,) = wrong(check(summed_under_one_mode(lambda _: 1)))
    assert finding.settings == {"local": True}
    assert "multiplied by the number of micro-batches" in finding.diagnosis


@pytest.mark.parametrize(
    "spoil",
    [lambda parts: 1 + 0.05 * (len(parts) > 1), lambda parts: 1 + (len(parts) == 3)],
    ids=["slightly", "seldom"],
)
def test_a_fault_of_that_term_is_one(spoil):
    found = wrong(check(summed_under_one_mode(spoil), cases=40))
    assert [each.settings for each in found] == [{"local": True}, {"local": True, "kl": True}]


@pytest.mark.parametrize(("without_loud", "findings"), [(1.0, 1), (0.0, 2)])
def test_a_setting_that_only_one_faint_case_needs_makes_no_second_finding(
    monkeypatch, without_loud, findings
):
    def run(batch, settings):
        size = {"plain": 0, "a": 1, "b": without_loud * (len(batch.mask) != 77)}[settings["mode"]]
        size = size or (settings["mode"] == "b" and settings["loud"])
        loss = token_mean(-batch.logp, batch.mask)
        return loss + size * loss.sin()

    # As a drawn case would, one meets the second value with another setting alone.
    planned = [
        Planned(Recipe(), {"mode": "a"}),
        Planned(Recipe(rows=77), {"mode": "b", "loud": True}),
    ]
    monkeypatch.setattr(collect, "fixed_cases", lambda *_: planned)
    options = {"mode": Option("plain", ["a", "b"]), "loud": Option(False, [True])}
    target = Target(run=run, claims={"loss": Claim(CLONING)}, options=options)
    assert len(wrong(check(target, cases=0))) == findings
