"""Functions of tensors, with no wrapper."""

import pytest
import torch

import rlparity
from rlparity.references import Reinforce

CLAIM = Reinforce(aggregation="token_sum")


def by_token(log_prob, advantages, response_mask, kl=0.1):
    return -(log_prob * advantages)[response_mask].sum(), {"kl": kl}


def by_row(per_token_logps, advantages, /, completion_mask):
    return -(per_token_logps * advantages.unsqueeze(1) * completion_mask).sum()


def counting(logprobs, advantage, attention_mask):
    return (logprobs * advantage * (1 - attention_mask) - logprobs * advantage).sum()


class Module(torch.nn.Module):
    def forward(self, action_log_probs, advantages, action_mask=None):
        return by_token(action_log_probs, advantages, action_mask)[0]


@pytest.mark.parametrize("function", [by_token, by_row, counting, Module()])
def test_arguments_are_bound_by_their_names_and_shapes(function):
    rlparity.assert_parity(function, CLAIM, seed=0, cases=0)


def test_a_fault_of_such_a_function_is_found():
    def unmasked(log_prob, advantages, response_mask):
        return -(log_prob * advantages).sum()

    with pytest.raises(AssertionError, match="padding"):
        rlparity.assert_parity(unmasked, CLAIM, seed=0, cases=0)


def test_names_that_are_unknown_or_ambiguous_get_one_message_and_can_be_mapped():
    def loss(lp, logprob, log_probs, advantages, keep):
        return -(lp * advantages)[keep].sum()

    message = "no field is called lp or keep; logprob and log_probs may both be logp.*arguments="
    with pytest.raises(TypeError, match=message):
        rlparity.target(CLAIM)(loss)
    names = {"lp": "logp", "logprob": "old_logp", "log_probs": "ref_logp", "keep": "mask"}
    rlparity.assert_parity(loss, CLAIM, arguments=names, seed=0, cases=0)


def test_a_function_of_one_argument_gets_the_batch_whatever_its_name():
    rlparity.assert_parity(
        lambda values: by_token(values.logp, values.advantages, values.mask), CLAIM
    )
