import random

import pytest
import torch

import rlparity
from rlparity import references as ref
from rlparity.api import TARGET_ATTRIBUTE
from rlparity.model.requests import FileSource, Plan
from rlparity.references import Tokens
from rlparity.worker.formulas.library import STARTS
from rlparity.worker.handlers.check import check_subject
from rlparity.worker.handlers.identify import computes, identify_output
from rlparity.worker.targets.subject import Subject

AGGREGATIONS = ["token_mean", "token_sum", "seq_mean_token_mean", "seq_mean_token_sum"]


def subject_of(function, claim=None):
    target = getattr(rlparity.target(claim)(function), TARGET_ATTRIBUTE)
    return Subject("file/loss", target, FileSource(path="file.py"))


def identity_of(function, seed=0, claim=None):
    return identify_output(subject_of(function, claim), "loss", {}, seed)[0]


def anonymous(reference):
    """A function of a padded batch that says nothing of what it computes."""

    def function(batch):
        class Flat(dict):
            def __missing__(self, name):
                tensor = getattr(batch, name)
                tensor = tensor.double() if tensor.is_floating_point() else tensor
                return tensor[batch.mask] if tensor.dim() > 1 else tensor

        expected = reference(Tokens(Flat(), batch.mask.nonzero()[:, 0], len(batch.mask)))
        if expected.per != "token":
            return expected.value
        return expected.value.new_zeros(batch.mask.shape).masked_scatter(batch.mask, expected.value)

    return function


def drawn(name, seed):
    chance = random.Random(f"{name} {seed}")
    pick = chance.choice

    def between(low, high, decimals=2):
        return round(chance.uniform(low, high), decimals)

    mode = {"aggregation": pick(AGGREGATIONS)}
    clips = {"clip_low": between(0.1, 0.4), "clip_high": between(0.1, 0.5)}
    narrow = pick([clips, {"clip_low": 3e-4, "clip_high": 4e-4}])
    ppo = ref.PPO(**clips, dual_clip=pick([None, between(2, 5, 1)]), **mode)
    kl = ref.KL(estimator=pick(["k1", "k2", "k3", "abs"]), **mode)
    gae = ref.GAE(gamma=between(0.8, 1), lam=between(0.5, 1))
    return {
        "PPO": ppo,
        "GSPO": ref.GSPO(**narrow, **mode),
        "GSPOToken": ref.GSPOToken(**narrow, **mode),
        "GMPO": ref.GMPO(**clips, **mode),
        "CISPO": ref.CISPO(clip_low=pick([None, 0.17]), clip_high=between(0.1, 4), **mode),
        "SAPO": ref.SAPO(tau_positive=between(0.5, 2), tau_negative=between(0.5, 2), **mode),
        "DPPO": ref.DPPO(
            mask_low=between(0.05, 0.3),
            mask_high=between(0.05, 0.3),
            adv_tau=pick([1.0, 0.7]),
            kl_tau=pick([0.0, 0.001, 0.05]),
            **mode,
        ),
        "Reinforce": ref.Reinforce(**mode),
        "KL": pick(
            [
                kl,
                ref.KL(estimator="k3", cap=between(3, 12, 0), **mode),
                ref.KL(estimator=pick(["k1", "k3"]), gradient_of="k2", against="old_logp", **mode),
            ]
        ),
        "ExactKL": ref.ExactKL(
            direction=pick(["policy_to_reference", "reference_to_policy"]), **mode
        ),
        "Entropy": ref.Entropy(**mode),
        "BehaviourCloning": ref.BehaviourCloning(**mode),
        "ValueLoss": ref.ValueLoss(clip=pick([None, between(0.1, 0.6)]), **mode),
        "DPO": ref.DPO(
            beta=between(0.05, 1),
            label_smoothing=pick([0.0, 0.15]),
            over_tokens=pick(["sum", "mean"]),
        ),
        "IPO": ref.IPO(beta=between(0.05, 1), over_tokens=pick(["sum", "mean"])),
        "GRPOAdvantage": ref.GRPOAdvantage(
            std=pick(["sample", "population"]),
            eps=pick([1e-8, 1e-6, 1e-4, 3e-3]),
            eps_on=pick(["std", "std", "variance"]),
            std_over=pick(["group", "batch"]),
            singleton=pick(["zero", "reward"]),
        ),
        "RLOOAdvantage": ref.RLOOAdvantage(singleton=pick(["zero", "reward"])),
        "GAE": pick([gae, ref.GAE(gamma=gae.gamma, lam=gae.lam, gives="returns")]),
        "DiscountedReturn": ref.DiscountedReturn(gamma=between(0.5, 1)),
        "Whitened": ref.Whitened(inner=gae, std=pick(["sample", "population", None])),
        "Scaled": ref.Scaled(inner=kl, factor=between(0.01, 0.5)),
        "Sum": ref.Sum(first=ppo, second=ref.Scaled(inner=kl, factor=between(0.01, 0.5))),
    }[name]


PUBLIC = sorted(set(ref.__all__) - {"Expected", "Reference", "TokenLoss", "Tokens", "from_code"})
QUICK = ["PPO", "GSPO", "CISPO", "KL", "GRPOAdvantage", "RLOOAdvantage", "GAE", "Sum"]
DRAWS = [
    pytest.param(name, seed, marks=[] if seed == 0 and name in QUICK else pytest.mark.power)
    for seed in range(3)
    for name in PUBLIC
]


@pytest.mark.parametrize(("name", "seed"), DRAWS)
def test_each_public_reference_is_recovered_with_its_fields(name, seed):
    reference = drawn(name, seed)
    assert identity_of(anonymous(reference), seed).reference == repr(reference)


def test_the_library_holds_every_public_formula():
    assert {type(start).__name__ for start in STARTS} == set(PUBLIC) - {"Scaled", "Sum"}


def masked_mean(terms, batch):
    return (terms * batch.mask).sum() / batch.mask.sum()


def test_a_handwritten_float32_ppo_is_recovered():
    def loss(batch):
        ratio, advantage = (batch.logp - batch.old_logp).float().exp(), batch.advantages.float()
        terms = torch.maximum(-advantage * ratio, -advantage * ratio.clamp(0.83, 1.31))
        terms = torch.where(advantage < 0, torch.minimum(terms, -2.7 * advantage), terms)
        return masked_mean(terms, batch)

    assert identity_of(loss).reference == (
        'PPO(clip_low=0.17, clip_high=0.31, dual_clip=2.7, aggregation="token_mean")'
    )


@pytest.mark.parametrize(
    "terms",
    [
        pytest.param(
            lambda b: -b.advantages * (b.logp - b.old_logp).tanh(), marks=pytest.mark.power
        ),
        pytest.param(lambda b: (b.logp - b.ref_logp).abs() ** 1.5, marks=pytest.mark.power),
        lambda b: (b.logp - b.ref_logp) ** 2 / 2 + 1e-3 * (b.logp - b.ref_logp) ** 3,
    ],
)
def test_none_fits_a_formula_outside_the_library(terms):
    found = identity_of(lambda batch: masked_mean(terms(batch), batch))
    assert (found.reference, found.error) == (None, None)


def padded_kl(batch):
    return ((batch.logp - batch.ref_logp) ** 2 / 2 * batch.mask).mean()


def test_a_reference_with_a_known_fault_does_not_fit_and_the_fault_is_named():
    found = identity_of(lambda batch: padded_kl(batch))
    assert found.reference is None
    assert 'KL(estimator="k2"' in found.remarks[-1]
    assert "padded size" in found.remarks[-1]


def test_a_false_claim_is_not_taken_for_the_answer():
    claim = ref.KL(estimator="k3", aggregation="token_mean")
    true = ref.KL(estimator="k1", aggregation="token_sum")
    found = identity_of(anonymous(true), claim=claim)
    assert found.reference == repr(true)
    assert "does not hold" in found.remarks[0]


def test_what_an_empty_row_counts_for_is_said():
    counted = ref.Reinforce(aggregation="seq_mean_token_sum", empty_rows="count")
    assert 'empty_rows="count"' in identity_of(anonymous(counted)).remarks[-1]


def test_a_function_that_raises_is_an_error_and_not_a_misfit():
    found = identity_of(lambda batch: 1 / 0)
    assert "ZeroDivisionError" in found.error


def test_computes_gives_the_claim_its_diagnosis_or_a_search():
    def said(function, claim):
        subject = subject_of(function, claim)
        checked = check_subject(subject, Plan(seed=0, recipes=[], illustrate=False))
        return computes(subject, checked.findings)

    k2 = ref.KL(estimator="k2", aggregation="token_mean")
    assert said(anonymous(k2), k2) == repr(k2)
    assert said(anonymous(k2), None) == repr(k2)
    faulty = said(lambda batch: padded_kl(batch), k2)
    assert faulty.startswith(f"{k2!r}, except: ")
    assert "padded size" in faulty
