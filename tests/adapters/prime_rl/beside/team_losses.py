"""A user's plugin: three custom losses, and two functions that are none."""

from prime_rl.trainer.rl.loss import LossInputs, LossOutputs


def masked(inputs: LossInputs, weight=2.0):
    terms = -weight * inputs.advantages * inputs.trainer_logprobs
    return LossOutputs(loss=terms[inputs.loss_mask].sum(), metrics={})


def unmasked(inputs: LossInputs):
    return LossOutputs(loss=-(inputs.advantages * inputs.trainer_logprobs).sum(), metrics={})


def needs_a_setting(inputs: LossInputs, weight):
    return masked(inputs, weight)


def _private(inputs: LossInputs):
    return masked(inputs)


def not_a_loss(text: str):
    return text
