"""As a plugin, makes a release with three classes that the adapter does not know."""

from torchrl import objectives
from torchrl.objectives.llm import grpo


class MasklessLoss(objectives.DTLoss):
    def forward(self, data):
        return super().forward(data.exclude("collector"))


class OddLoss(objectives.DTLoss):
    def __init__(self, actor):
        super().__init__(actor)


objectives.MasklessLoss, objectives.OddLoss = MasklessLoss, OddLoss
grpo.NextLoss = type(grpo.GRPOLoss)("NextLoss", (grpo.GRPOLoss,), {"__module__": grpo.__name__})
