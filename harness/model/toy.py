"""The toy training run: its settings, the request for one, and its curves as plots."""

import math
from collections.abc import Mapping
from dataclasses import field
from typing import Literal

from rlparity.model.findings import Plot
from rlparity.model.record import Record
from rlparity.model.requests import Request
from rlparity.model.witness import Array, Settings

MAX_LENGTH = 4
_COUNTS = {
    "rounds": (1, 100_000),
    "groups": (1, 256),
    "group_size": (2, 256),
    "updates": (1, 1_000),
    "width": (MAX_LENGTH, 4_096),
}
_MAX_SLOTS = 2**22


class Toy(Record):
    rounds: int = 20
    groups: int = 4
    group_size: int = 8
    updates: int = 4
    """Steps of SGD on each round's samples."""
    learning_rate: float = 1.0
    beta: float = 0.5
    """The weight of an output that is only a KL penalty."""
    width: int = 16
    """The slots that each response is padded to."""
    micro_batches: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        for name, (low, high) in (_COUNTS | {"micro_batches": (1, self.groups)}).items():
            if not low <= getattr(self, name) <= high:
                raise ValueError(
                    f"{name} must be from {low} to {high:,}, not {getattr(self, name)}"
                )
        if self.groups * self.group_size * self.width > _MAX_SLOTS:
            raise ValueError(f"groups × group_size × width must be at most {_MAX_SLOTS:,}")
        if not 0 < self.learning_rate < math.inf:
            raise ValueError(f"learning_rate must be above 0 and finite, not {self.learning_rate}")
        if not 0 <= self.beta < math.inf:
            raise ValueError(f"beta must be at least 0 and finite, not {self.beta}")


class Calibration(Record):
    """How an output enters training. Two runs are comparable only if they share one."""

    role: Literal["policy", "penalty"]
    scale: float
    """Its gradient's size beside a token mean's. It is divided out, so one rate suits all."""


class Curves(Record):
    """Exact figures before the first round and after each."""

    reward: list[float]
    kl: list[float]
    stopped: str | None = None
    """Why the curves end early."""


class Trained(Record):
    output: str
    refusal: str | None = None
    """Why this output cannot train the toy. If so, the rest is None."""
    calibration: Calibration | None = None
    target: Curves | None = None
    reference: Curves | None = None


class TrainToy(Request[Trained]):
    handler = "rlparity.worker.handlers.train:train_toy"

    target: str
    output: str | None = None
    """The main output, unless given."""
    settings: Settings = field(default_factory=dict)
    toy: Toy = field(default_factory=Toy)
    with_reference: bool = True
    calibration: Calibration | None = None
    """Another run's, to compare with it."""


def describe(toy: Toy, calibration: Calibration) -> str:
    parts = f" in {toy.micro_batches} micro-batches" if toy.micro_batches > 1 else ""
    text = (
        f"A toy, not a forecast: a tabular policy over responses of 1 to {MAX_LENGTH} tokens, "
        f"padded to {toy.width}; {toy.rounds} rounds of {toy.groups} groups of {toy.group_size}"
        f"{parts}, each with {toy.updates} steps of SGD at rate {toy.learning_rate:g}; "
        f"seed {toy.seed}. Reward and KL are exact."
    )
    if calibration.role == "penalty":
        return (
            f"{text} The output is a penalty of weight β = {toy.beta:g} beside a correct PPO loss."
        )
    if not math.isclose(calibration.scale, 1, rel_tol=1e-3):
        text += f" Both losses are divided by {calibration.scale:.3g}, to a token mean's size."
    return f"{text} Adam would cancel a constant factor on the whole loss; SGD does not."


def training_plots(toy: Toy, calibration: Calibration, curves: Mapping[str, Curves]) -> list[Plot]:
    """Reward and KL, with a series for each label. Give the one under suspicion first."""
    stops = [f" With {label} it stopped: {c.stopped}." for label, c in curves.items() if c.stopped]

    def series(values: list[float]) -> list[Array]:
        return [float(f"{x:.4g}") for x in values] + ["nan"] * (toy.rounds + 1 - len(values))

    return [
        Plot(
            kind="training",
            title=title,
            x_label="round",
            y_label=y_label,
            x=[float(x) for x in range(toy.rounds + 1)],
            series={label: series(getattr(each, name)) for label, each in curves.items()},
            caption=describe(toy, calibration) + "".join(stops),
        )
        for name, title, y_label in (
            ("reward", "Toy training: expected reward", "reward"),
            ("kl", "Toy training: KL to the reference policy", "nats"),
        )
    ]
