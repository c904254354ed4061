import pytest
import torch

from rlparity.families.scoring import Models
from rlparity.references.core.tiny_model import LINEAR, SHAPES, predictions
from rlparity.steps import lora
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


@pytest.mark.parametrize(("trained", "times"), [("lora_", 1), ("_proj.", 2)])
def test_adapters_have_their_layers_gradient_and_a_base_that_is_not_frozen_shows(trained, times):
    plain = leaves(MODELS.policy, MODELS.trains)
    parameters = leaves(lora.factored(MODELS.policy, MODELS.ref), lambda name: trained in name)
    loss_of(plain).backward()
    loss_of(with_adapters(parameters)).backward()
    expected = {name: times * gradient for name, gradient in gradients(plain).items()}
    torch.testing.assert_close(lora.merged(gradients(parameters)), expected)


def test_a_factor_keeps_its_name_under_the_wrappers_of_peft_and_fsdp():
    wrapped = "base_model.model.model.layers.1._fsdp_wrapped_module.mlp.up_proj.lora_B.default"
    name = plain_name(f"{wrapped}._fsdp_wrapped_module.weight")
    assert name == "model.layers.1.mlp.up_proj.lora_B.default.weight"
