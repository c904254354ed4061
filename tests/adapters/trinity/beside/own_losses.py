"""A user's plugin: one faulty loss, one with an unknown input, and one that has moved."""

from trinity.algorithm import POLICY_LOSS_FN, PolicyLossFn


@POLICY_LOSS_FN.register_module("unmasked")
class Unmasked(PolicyLossFn):
    def __call__(self, logprob, advantages, action_mask, **kwargs):
        return -(advantages * logprob).sum(), {}

    @classmethod
    def default_args(cls):
        return {}


@POLICY_LOSS_FN.register_module("needs_returns")
class NeedsReturns(Unmasked):
    def __call__(self, logprob, returns, **kwargs):
        return (logprob * returns).sum(), {}


POLICY_LOSS_FN._default_mapping["moved"] = "trinity.algorithm.nowhere.Moved"
