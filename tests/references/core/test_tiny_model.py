"""The float64 model is the Qwen2 of `transformers`, though it shares no code with it."""

import pytest
import torch

from rlparity.references.core import tiny_model
from rlparity.steps.pretrained import causal_model

PROMPT, RESPONSE = torch.tensor([5, 0, 9]), torch.tensor([7, 1, 0, 31, 4, 1])


@pytest.mark.parametrize("tied", [False, True])
def test_log_probs_entropy_and_gradients_are_those_of_transformers(tied):
    model, weights = causal_model(tied), tiny_model.weights(tied)
    model.load_state_dict(weights, strict=False)
    logits = model(torch.cat([PROMPT, RESPONSE])[None]).logits[0, len(PROMPT) - 1 : -1]
    policy = torch.distributions.Categorical(logits=logits / 0.7)
    (policy.log_prob(RESPONSE).sum() + policy.entropy().sum()).backward()

    leaves = {name: x.clone().requires_grad_() for name, x in weights.items()}
    predicted = tiny_model.predictions(leaves, PROMPT, RESPONSE, 0.7)
    logp, entropy = predicted["logp"], predicted["entropy"]
    assert torch.allclose(predicted["logits"].float(), policy.logits, atol=2e-5)
    (logp.sum() + entropy.sum()).backward()
    assert logp.tolist() == pytest.approx(policy.log_prob(RESPONSE).tolist(), abs=2e-5)
    assert entropy.tolist() == pytest.approx(policy.entropy().tolist(), abs=2e-5)
    for name, parameter in model.named_parameters():
        wanted = leaves[name].grad
        assert (parameter.grad - wanted).abs().max() < 1e-4 * wanted.abs().max(), name


def test_the_weights_are_the_ones_that_stored_witnesses_were_made_with():
    assert float(tiny_model.weights(False)[tiny_model.HEAD].sum()) == pytest.approx(-1.4956895)
    moved = tiny_model.weights(True, "policy", 0.05)
    assert float(moved[tiny_model.EMBEDDING].sum()) == pytest.approx(-0.5043843)
