"""What every control driver needs: tiny networks, a tensordict of steps, and one call of a loss."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any
from unittest import mock

import torch
from tensordict import TensorDict
from tensordict.nn import TensorDictModule
from torch import Tensor, nn
from torch.distributions import Categorical, Independent, Normal
from torchrl import objectives
from torchrl.data import Unbounded
from torchrl.modules import (
    DistributionalQValueActor,
    IndependentNormal,
    OneHotCategorical,
    ProbabilisticActor,
    QValueActor,
    TanhNormal,
)

from rlparity.api import Outputs, Settings
from rlparity.families import Batch, Family
from rlparity.families.transitions import ATOMS, SUPPORT_BOUND

NETWORKS = "networks of one linear layer, whose weights are part of the batch"
DISCRETE = {"categorical": Categorical, "one_hot": OneHotCategorical}
KEPT: list[Any] = []
OF_THE_DATA = ("mask_key", "flat", "priority_weight", "steps_to_next_obs")
"""Settings of our own, which say what the tensordict holds."""


def kept(build: Callable[..., Any]) -> Callable[..., Any]:
    """What it builds is used again, until a call raises."""
    cached = lru_cache(maxsize=64, typed=True)(build)
    KEPT.append(cached)
    return cached


def call(module: Any, data: Any) -> Any:
    try:
        return module(data)
    except Exception:
        # Older releases of tensordict do not swap a network's weights back after an exception.
        for cached in KEPT:
            cached.cache_clear()
        raise


class Network(nn.Module):
    """One linear layer and a head. Its weight comes from the batch, in `use_weights`."""

    def __init__(self, head: Callable[[Tensor], Any] | None = None) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(1))
        self.head = head

    def forward(self, *inputs: Tensor) -> Any:
        output = nn.functional.linear(torch.cat(inputs, -1), self.weight)
        return self.head(output) if self.head else output


def loc_and_scale(output: Tensor) -> tuple[Tensor, Tensor]:
    loc, spread = output.chunk(2, -1)
    return loc, 0.5 + spread.sigmoid()


class GivenNoiseNormal(Independent):  # type: ignore[type-arg]
    """Samples with each step's own noise, so that a step's action does not depend on the shape."""

    def __init__(self, loc: Tensor, scale: Tensor, noise: Tensor) -> None:
        super().__init__(Normal(loc, scale, validate_args=False), 1, validate_args=False)
        self.noise = noise

    def rsample(self, sample_shape: Any = ()) -> Tensor:
        action: Tensor = self.mean + self.base_dist.scale * self.noise
        return action.expand(*sample_shape, *action.shape)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        return self.rsample(sample_shape).detach()


class GivenNoiseTanhNormal(TanhNormal):
    """Only the draw is ours. The squashing and the log-probs are torchrl's."""

    def __init__(self, loc: Tensor, scale: Tensor, noise: Tensor) -> None:
        super().__init__(loc, scale)
        self.base_dist = GivenNoiseNormal(loc, scale, noise)


@contextmanager
def given_draws(owner: Any, function: str, numbers: Tensor) -> Iterator[None]:
    """Answers one of torch's random functions with given numbers, repeated to fit the shape.

    Those for `uniform_` lie between −1 and 1, and are moved to the range that is asked for.
    """
    draw, answers = getattr(owner, function), list[Tensor]()

    def answer(*args: Any, **kwargs: Any) -> Tensor:
        drawn = draw(*args, **kwargs)
        low, high = args[1:] if function == "uniform_" else (-1, 1)
        answers.append(((low + high) / 2 + (high - low) / 2 * numbers).expand_as(drawn).to(drawn))
        return answers[-1]

    with mock.patch.object(owner, function, answer):
        yield
    if not answers:
        raise RuntimeError(f"the loss no longer draws its noise with {function}")


@contextmanager
def given_in_turn(numbers: Tensor) -> Iterator[None]:
    """Answers `torch.rand` with as many of each step's numbers as it is asked for, each once."""
    draw, used = torch.rand, [0]

    def answer(*args: Any, **kwargs: Any) -> Tensor:
        drawn = draw(*args, **kwargs)
        used.append(used[-1] + drawn.shape[-1])
        return numbers[..., used[-2] : used[-1]].expand_as(drawn).to(drawn)

    with mock.patch.object(torch, "rand", answer):
        yield
    if not used[-1]:
        raise RuntimeError("the loss no longer draws its noise with rand")


@kept
def gaussian_actor(given_noise: bool = False, squashed: bool = False) -> Any:
    with_noise = GivenNoiseTanhNormal if squashed else GivenNoiseNormal
    return ProbabilisticActor(
        TensorDictModule(Network(loc_and_scale), ["observation"], ["loc", "scale"]),
        in_keys=["loc", "scale", "noise"] if given_noise else ["loc", "scale"],
        distribution_class=with_noise if given_noise else IndependentNormal,
        spec=Unbounded(2),
        return_log_prob=True,
    )


@kept
def deterministic_actor() -> Any:
    return TensorDictModule(Network(torch.tanh), ["observation"], ["action"])


@kept
def value_network(writes: str = "state_value") -> Any:
    """One value a state, or one for each discrete action: its weight decides."""
    return TensorDictModule(Network(), ["observation"], [writes])


@kept
def q_network() -> Any:
    return TensorDictModule(Network(), ["observation", "action"], ["state_action_value"])


def in_one_dimension(
    run: Callable[[Batch], Outputs], batch: Batch, family: Family, **instead: Tensor
) -> Outputs:
    """The rows are joined for the call, and its results by step are put back into rows."""

    def joined(name: str) -> Tensor:
        x: Tensor = instead[name] if name in instead else getattr(batch, name)
        return x.flatten(0, 1) if family.axis(name) == "slot" else x

    outputs, slots = run(Batch(joined, batch.omit_mask)), batch.mask.shape
    return {k: x.view(slots) if x.shape == (slots.numel(),) else x for k, x in outputs.items()}


def steps(batch: Batch, settings: Settings, **entries: Any) -> Any:
    data = TensorDict({"observation": batch.observation, **entries}, batch.mask.shape)
    if settings.get("priority_weight"):
        data["priority_weight"] = batch.priority
    if settings.get("steps_to_next_obs"):
        data["steps_to_next_obs"] = batch.steps_ahead
    if not batch.omit_mask:
        data[tuple(settings["mask_key"].split("."))] = batch.mask
    return data


def outcome(batch: Batch) -> dict[str, Tensor]:
    """The "next" entries that say what a step earned and whether its episode ended."""
    return {
        "reward": batch.reward[..., None],
        "terminated": batch.terminated[..., None],
        "truncated": batch.truncated[..., None],
        "done": (batch.terminated | batch.truncated)[..., None],
    }


def loss_class(name: str) -> Any:
    return getattr(objectives, name, None) or getattr(objectives.multiagent, name)


def new_loss(name: str, *networks: Any, gamma: Any = None, **settings: Any) -> Any:
    arguments = {key: value for key, value in settings.items() if key not in OF_THE_DATA}
    loss = loss_class(name)(*networks, **arguments)
    if gamma is not None:
        loss.make_value_estimator(gamma=gamma)
    return loss


@kept
def kept_loss(name: str, *networks: Any, **settings: Any) -> Any:
    """One module serves every call with these settings, as it does in training."""
    return new_loss(name, *networks, **settings)


def use_weights(loss: Any, **weights: Tensor) -> Any:
    """Swap the batch's tensors in for the loss's own, as a functional call does."""
    parameters = {}
    for name, weight in weights.items():
        if name.startswith("log_alpha"):
            # tensordict 0.14 would make a new parameter of it, and so cut off its gradient.
            loss._parameters.pop(name, None)
            vars(loss)[name] = weight.clone()  # A loss may clamp its own parameter in place.
            continue
        if name.startswith("target_") and loss._modules.get(f"{name}_network_params") is None:
            continue  # It keeps no delayed copy.
        if name.endswith("qvalue") and getattr(loss, "num_qvalue_nets", None) == 3:
            weight = torch.cat([weight, weight[:1] - weight[1:]])
        own = getattr(loss, f"{name}_network_params")
        leaves = own.items(include_nested=True, leaves_only=True)
        swapped = {key: weight if key[-1] == "weight" else x for key, x in leaves}
        parameters[f"{name}_network_params"] = TensorDict(swapped, own.batch_size)
    TensorDict(parameters).to_module(loss)
    loss._erase_cache()  # It keeps detached views of the weights that were just replaced.
    return loss


def evaluate(loss: Any, data: Any) -> Outputs:
    outputs: Mapping[str, Tensor] = call(loss, data)
    # A metric of one number a column would pass for one a row, so it is left out.
    kept = {
        k: x
        for k, x in outputs.items()
        if k.startswith("loss") or x.dim() == 0 or x.shape[: data.dim()] == data.shape
    }
    # The priority that a replay buffer reads is written into the input.
    if (priority := data.get("td_error", None)) is not None:
        kept["td_error"] = priority[..., 0] if priority.dim() > data.dim() else priority
    return kept


@kept
def greedy_actor(action_space: str) -> Any:
    return QValueActor(Network(), in_keys=["observation"], action_space=action_space)


@kept
def distributional_actor(action_space: str) -> Any:
    network = Network(lambda logits: logits.unflatten(-1, (ATOMS, -1)))
    support = torch.linspace(-SUPPORT_BOUND, SUPPORT_BOUND, ATOMS)
    return DistributionalQValueActor(
        network, support, in_keys=["observation"], action_space=action_space
    )


@kept
def categorical_actor(action_space: str) -> Any:
    logits = TensorDictModule(Network(), ["observation"], ["logits"])
    return ProbabilisticActor(logits, in_keys=["logits"], distribution_class=DISCRETE[action_space])


@kept
def discriminator_network() -> Any:
    return TensorDictModule(Network(torch.sigmoid), ["observation", "action"], ["d_logits"])


class ValueBesideNoise(Network):
    """The value loss shows the actor only what the value network reads, so that names the noise."""

    def forward(self, *inputs: torch.Tensor) -> Any:
        return super().forward(inputs[0])


@kept
def value_beside_noise() -> Any:
    return TensorDictModule(ValueBesideNoise(), ["observation", "noise"], ["state_value"])
