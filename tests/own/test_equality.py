"""A claim to equal an upstream, with that upstream's suite in this process."""

import runpy
from dataclasses import replace

import pytest
import torch
from in_process import outcomes, wrong

from rlparity.api import Catalogue, Claim, Option, Release, Target, declaration, equal_to, target
from rlparity.families import TOKENS, Field
from rlparity.model.requests import CheckTarget, FileSource, Plan, UpstreamSource
from rlparity.model.targets import Upstream
from rlparity.references import PPO, GRPOAdvantage
from rlparity.worker import counterpart
from rlparity.worker.claims import check_target
from rlparity.worker.suite import Suite, SuiteError, load_suite


def terms(batch, clip=0.2, cap=20.0):
    ratio = (batch.logp - batch.old_logp).where(batch.mask, 0).clamp(max=cap).exp()
    advantages = batch.advantages.where(batch.mask, 0)
    return -torch.min(ratio * advantages, ratio.clamp(1 - clip, 1 + clip) * advantages)


def ppo(batch, clip=0.2, cap=20.0):
    return terms(batch, clip, cap).sum() / batch.mask.sum().clamp(min=1)


def by_row(batch, count_empty):
    lengths = batch.mask.sum(1)
    rows = len(lengths) if count_empty else lengths.count_nonzero().clamp(min=1)
    return (terms(batch).sum(1) / lengths.clamp(min=1)).sum() / rows


def weighted(batch):
    return (terms(batch) * batch.weight.where(batch.mask, 0)).sum()


def centred(batch):
    same = (batch.group[:, None] == batch.group).to(batch.rewards.dtype)
    return batch.rewards - same @ batch.rewards / same.sum(1)


def claim_of(settings, aggregation="token_mean"):
    return PPO(clip_low=settings["clip"], clip_high=settings["clip"], aggregation=aggregation)


def upstream(run, reference=claim_of, **more):
    options = {"clip": Option(0.2)}
    return lambda: Target(run=run, claims={"loss": Claim(reference)}, options=options, **more)


TARGETS = {
    "toy/ppo": upstream(lambda batch, settings: ppo(batch, settings["clip"])),
    "toy/unclaimed": upstream(lambda batch, _: ppo(batch), None),
    "toy/doubled": upstream(lambda batch, _: 2 * ppo(batch)),
    "toy/by_slot": upstream(lambda batch, _: terms(batch), lambda s: claim_of(s, "per_token")),
    "toy/counts_empty": upstream(
        lambda batch, _: by_row(batch, True), lambda s: claim_of(s, "seq_mean_token_mean")
    ),
    "toy/nan_if_empty": upstream(
        lambda batch, _: (terms(batch).sum(1) / batch.mask.sum(1)).mean(),
        lambda s: claim_of(s, "seq_mean_token_mean"),
    ),
    "toy/odd_at_width_77": upstream(
        lambda batch, _: ppo(batch) * (1 + (batch.mask.shape[1] == 77))
    ),
    "toy/weighted": upstream(
        lambda batch, _: weighted(batch),
        None,
        family=TOKENS.having(Field("weight", lambda draw: draw.uniform(*draw.slots))),
    ),
    "toy/centred": lambda: Target(
        run=lambda batch, _: centred(batch), claims={"advantages": Claim(GRPOAdvantage(std=None))}
    ),
}
RELEASE = Release(name="toy", version="1.0", number=(1, 0))
TOY = Suite(UpstreamSource(release=RELEASE, adapter="", packages=[]), Catalogue(targets=TARGETS))


def ask_toy(question):
    try:
        return counterpart.answer(TOY, question)
    except SuiteError as error:
        return str(error)


def check(function, claim, ask=ask_toy, recipes=()):
    declared = declaration(claim, False, None, None)(function)
    suite = Suite(FileSource(path="own.py"), Catalogue(targets={"own/f": lambda: declared}), ask)
    plan = Plan(seed=0, recipes=list(recipes), illustrate=False)
    return check_target(suite, CheckTarget(target="own/f", plan=plan))


def compared(checked):
    return [outcomes(checked)[name] for name in ("value", "gradient", "twin")]


def reasons(checked):
    assert set(outcomes(checked).values()) == {"error"}
    return checked.results[0].reason


def test_an_equal_loss_passes_without_the_upstreams_clamp():
    checked = check(lambda batch: ppo(batch, 0.3, cap=80.0), equal_to("toy/ppo", clip=0.3))
    assert compared(checked) == ["pass"] * 3
    assert not wrong(checked)
    assert checked.info.claims[0].basis == "it claims to equal toy/ppo 1.0 with clip=0.3"


def test_a_difference_is_shrunk_and_diagnosed():
    (finding,) = wrong(check(lambda batch: 0.5 * ppo(batch), equal_to("toy/ppo")))
    assert finding.checks == ["value", "gradient", "twin"]
    assert "0.5" in finding.diagnosis
    assert "through toy/ppo it gives" in finding.summary
    assert finding.witness.tokens == 1


def test_without_a_reference_a_gradient_alone_is_still_told_apart():
    def halved_gradient(batch):
        return (ppo(batch) + ppo(batch).detach()) / 2

    checked = check(halved_gradient, equal_to("toy/unclaimed"))
    assert compared(checked) == ["not_applicable", "not_applicable", "fail"]
    assert [(f.witness.aspect, f.witness.tokens) for f in wrong(checked)] == [("gradient", 1)]


def test_the_real_upstream_decides_where_it_departs_from_its_reference():
    copy = check(lambda batch: 2 * ppo(batch), equal_to("toy/doubled"))
    assert compared(copy) == ["not_applicable", "not_applicable", "pass"]
    assert outcomes(check(ppo, equal_to("toy/doubled")))["twin"] == "fail"


def test_a_departure_that_only_a_drawn_case_meets_is_not_blamed_on_the_copy():
    def copy(batch):
        return TARGETS["toy/odd_at_width_77"]().run(batch, {})

    recipes = [replace(TOKENS.recipes[0], width=77)]
    checked = check(copy, equal_to("toy/odd_at_width_77"), recipes=recipes)
    assert compared(checked) == ["not_applicable", "not_applicable", "pass"]
    assert [finding.checks for finding in wrong(checked)] == [["padding"]]


def test_the_upstreams_choice_on_empty_rows_binds():
    (finding,) = wrong(check(lambda batch: by_row(batch, False), equal_to("toy/counts_empty")))
    assert finding.diagnosis.startswith("Leaves empty rows out")


@pytest.mark.parametrize("count_empty", [False, True])
def test_nothing_is_compared_where_the_upstream_is_not_finite(count_empty):
    checked = check(lambda batch: by_row(batch, count_empty), equal_to("toy/nan_if_empty"))
    assert compared(checked) == ["pass"] * 3


@pytest.mark.parametrize(
    ("name", "function"), [("by_slot", terms), ("centred", centred), ("weighted", weighted)]
)
def test_other_shapes_and_an_adapters_own_fields(name, function):
    assert outcomes(check(function, equal_to(f"toy/{name}")))["twin"] == "pass"
    off = check(lambda batch: 1.1 * function(batch), equal_to(f"toy/{name}"))
    assert outcomes(off)["twin"] == "fail"


def test_each_output_has_its_own_upstream():
    claims = {"loss": equal_to("toy/ppo"), "wide": equal_to("toy/ppo", clip=0.4)}
    checked = check(lambda batch: {"loss": ppo(batch), "wide": ppo(batch)}, claims)
    assert [finding.output for finding in wrong(checked)] == ["wide"]


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        (equal_to("toy/pop"), "no target toy/pop. Did you mean toy/ppo?"),
        (equal_to("toy/ppo", eps=0.1), "no setting 'eps'. It has clip."),
        (equal_to("toy/ppo", clip="wide"), "with these settings toy/ppo raises TypeError"),
        (equal_to("toy/ppo", clip=-0.1), "is not defined with these settings"),
    ],
)
def test_a_claim_that_names_nothing_real_is_an_error(claim, message):
    assert message in reasons(check(ppo, claim))


def test_an_unavailable_upstream_is_an_error_with_its_reason():
    missing = Upstream(name="toy", version="1.0", status="unavailable", reason="no such index")
    checked = check(ppo, equal_to("toy/ppo"), ask=lambda _: missing)
    assert reasons(checked) == "toy 1.0 is unavailable: no such index"
    assert checked.unavailable == [missing]


def test_an_upstream_that_dies_midway_is_no_finding():
    answers = iter([ask_toy] * 3)
    checked = check(ppo, equal_to("toy/ppo"), lambda q: next(answers, lambda _: "killed")(q))
    assert reasons(checked) == "cannot compare with toy/ppo: killed"
    assert not checked.findings


def test_a_version_goes_to_the_host_with_the_upstreams_name():
    assert equal_to("Toy/PPO == v1.1").upstream == "toy==v1.1"


@pytest.mark.parametrize(
    ("state", "message"),
    [
        (lambda: equal_to("toy"), "takes a target's id"),
        (lambda: equal_to("toy/ppo=="), "takes a target's id"),
        (lambda: equal_to("toy/ppo", clip=[0.2]), "clip must be a number"),
        (lambda: target("toy/ppo"), "write rlparity.equal_to"),
        (lambda: target(equal_to("toy/ppo"), exempt={"twin": "slow"}), "equal_to needs it"),
    ],
)
def test_a_malformed_claim_is_refused_where_it_is_written(state, message):
    with pytest.raises((TypeError, ValueError), match=message):
        state()


def test_the_script_holds_the_upstreams_numbers_and_passes_once_the_loss_is_mended(tmp_path):
    source = """
import rlparity
@rlparity.target(rlparity.equal_to("toy/unclaimed"))
def own(batch):
    ratio = (batch.logp - batch.old_logp)[batch.mask].exp()
    gain = batch.advantages[batch.mask]
    return -(ratio * gain).minimum(ratio.clamp(0.8, HIGH) * gain).mean()
"""
    file, script = tmp_path / "scripted.py", tmp_path / "script.py"
    file.write_text(source.replace("HIGH", "1.3"))
    suite = replace(load_suite(FileSource(path=str(file))), ask_host=ask_toy)
    checked = check_target(suite, CheckTarget(target="scripted/own", plan=Plan(seed=0, recipes=[])))
    script.write_text(wrong(checked)[0].script)
    with pytest.raises(AssertionError):
        runpy.run_path(str(script))
    file.write_text(source.replace("HIGH", "1.2"))
    runpy.run_path(str(script))
