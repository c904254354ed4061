import pytest
import torch

from rlparity.families import lora
from rlparity.families.scoring import Models
from rlparity.references.core.tiny_model import LINEAR, SHAPES, predictions
from rlparity.steps.job import plain_name

MODELS = Models(tied=False, drift=0.05, adapted=True)
PROMPT, RESPONSE = torch.tensor([3, 4]), torch.tensor([5, 6, 1])


def loss_of(weights):
    return predictions(weights, PROMPT, RESPONSE, 1.0)["logp"].sum()


def with_adapters(parameters):
    """W + α/r · B·A, as in the paper."""
    weights = dict(MODELS.ref)
    for name in LINEAR:
        parts = ("base_layer", "lora_A.default", "lora_B.default")
        w, a, b = (parameters[name.replace(".weight", f".{each}.weight")] for each in parts)
        weights[name] = w + lora.ALPHA / lora.RANK * b @ a
    return weights


def leaves(weights, trained):
    return {k: x.double().clone().requires_grad_(trained(k)) for k, x in weights.items()}


def gradients(parameters):
    return {name: x.grad for name, x in parameters.items() if x.grad is not None}


@pytest.mark.parametrize("role", ["old", "policy", "ref"])
def test_the_reference_model_with_the_adapters_is_that_roles_model(role):
    weights = getattr(MODELS, role)
    parameters = leaves(lora.factored(weights, MODELS.ref), lambda _: False)
    torch.testing.assert_close(with_adapters(parameters), weights)


def test_the_three_models_differ_in_every_linear_layer_and_nowhere_else():
    for one, other in ((MODELS.old, MODELS.ref), (MODELS.old, MODELS.policy)):
        assert [name for name in SHAPES if not one[name].equal(other[name])] == list(LINEAR)


def test_both_factors_of_each_adapter_have_the_gradient_that_autograd_gives():
    plain, wrapped = leaves(MODELS.policy, lambda _: True), lora.factored(MODELS.policy, MODELS.ref)
    parameters = leaves(wrapped, lambda name: "lora_" in name)
    loss_of(plain).backward()
    loss_of(with_adapters(parameters)).backward()
    found = lora.on_the_factors(gradients(plain), wrapped)
    torch.testing.assert_close(found, gradients(parameters))
    assert all(gradient.any() for gradient in found.values())


def test_a_factor_keeps_its_name_under_the_wrappers_of_peft_and_fsdp():
    wrapped = "base_model.model.model.layers.1._fsdp_wrapped_module.mlp.up_proj.lora_B.default"
    name = plain_name(f"{wrapped}._fsdp_wrapped_module.weight")
    assert name == "model.layers.1.mlp.up_proj.lora_B.default.weight"
