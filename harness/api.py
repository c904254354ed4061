"""How a target is declared: by a user's decorator, or by an adapter."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, TypeVar

from rlparity.binding import Binding, bind
from rlparity.configs import RunReader
from rlparity.families import FAMILIES, TOKENS, Batch, Family
from rlparity.families import Domain as Domain
from rlparity.families.rollouts import ROLLOUTS, ROLLOUTS_IN_SHARES
from rlparity.families.token_fields import EVERY_REGIME
from rlparity.gradients import with_gradients as with_gradients
from rlparity.model.checks import CHECKS
from rlparity.model.requests import Release as Release
from rlparity.model.targets import Reach
from rlparity.model.witness import Setting
from rlparity.references import Reference
from rlparity.references.core.conventions import parts
from rlparity.steps.job import Job as Job
from rlparity.steps.job import Rollout as Rollout
from rlparity.steps.job import gradients_of as gradients_of
from rlparity.steps.job import plain_name as plain_name
from rlparity.steps.own import own_trainer
from rlparity.steps.trainer import Declined as Declined
from rlparity.steps.trainer import Trainer as Trainer
from rlparity.steps.trainer import Update as Update

Settings: TypeAlias = Mapping[str, Any]
"""Every option of the target: the upstream's defaults, overridden by the case."""
Outputs: TypeAlias = Mapping[str, Any]
"""Tensors or numbers by name: a scalar, one a row, or rows × width."""
Step: TypeAlias = Sequence[Sequence[Batch]]
"""One optimiser step's micro-batches, by rank."""
Formula: TypeAlias = Reference | Callable[[Settings], Reference | None] | None


@dataclass(frozen=True)
class Claim:
    """What one output should equal. Without a reference it still gets the laws."""

    reference: Formula = None
    """A reference, or a function from the settings to one."""
    basis: str | None = None
    """Where the upstream says so: a docstring, a page of its docs, the paper that it names."""
    metric: bool = False
    """Only logged: it has no gradient, a failure is a note, and it may be missing."""
    paper: Formula = None
    """The paper's formula, where `reference` holds a documented convention that departs from it."""
    convention: str | None = None
    """That departure in one sentence. It is reported as a note, with a witness."""
    location: str | None = None
    """Where this output is computed, if not at the target's location."""
    requires: Mapping[str, Setting] = field(default_factory=dict)
    """What the driver sets, against the framework's defaults, to switch this output on."""


@dataclass(frozen=True)
class Option:
    """A setting that cases vary."""

    default: Setting
    """Read from the upstream, so that a changed default shows."""
    values: Sequence[Setting] = ()
    invalid: Sequence[Setting] = ()
    """Values outside its range, for `validation`."""
    admits: Mapping[str, str] = field(default_factory=dict)
    """By check: where the framework documents that a value of it breaks this check."""


@dataclass(frozen=True)
class Twin:
    """Another route to the same numbers. Outputs with the same name are compared."""

    name: str
    run: Callable[[Batch, Settings], Outputs]
    on_policy: bool = False
    """The routes agree only where old_logp equals logp."""
    compares: Literal["both", "value", "gradient"] = "both"
    when: Callable[[Settings], bool] | None = None
    own_code: bool = False
    """It runs code that no target does, so `upgrade` compares it between versions too."""
    costly: bool = False
    """It takes several times as long as the target, so only some cases get it."""


@dataclass(frozen=True)
class Equality:
    """The claim that `equal_to` makes."""

    target: str
    version: str | None
    settings: Mapping[str, Setting]

    @property
    def upstream(self) -> str:
        name = self.target.partition("/")[0]
        return f"{name}=={self.version}" if self.version else name


def equal_to(target: str, /, **settings: Setting) -> Equality:
    """The claim to equal an upstream's target, "NAME/ID" or "NAME/ID==VERSION", as it really runs.

    Settings that are not given keep the upstream's defaults.
    """
    target_id, separator, version = (part.strip() for part in str(target).partition("=="))
    if "/" not in target_id.strip("/") or (separator and not version):
        raise ValueError(
            f"equal_to takes a target's id, with ==VERSION if wanted, not {target!r}; "
            "`rlparity list` shows the ids"
        )
    for name, value in settings.items():
        if not (value is None or type(value) in (bool, int, float, str)):
            raise TypeError(f"{name} must be a number, a string, a bool or None, not {value!r}")
    return Equality(target_id.lower(), version or None, settings)


@dataclass(frozen=True, kw_only=True)
class Target:
    """One callable under test. Give `run`, `run_step` if it accumulates, or `training(...)`."""

    run: Callable[[Batch, Settings], Outputs] | None = None
    run_step: Callable[[Step, Settings], Outputs] | None = None
    trainer: Trainer | None = None
    """A real training step. The first claim is of the loss whose gradient it makes."""
    ranks: bool = False
    """Whether it takes more than one rank."""
    claims: Mapping[str, Claim] = field(default_factory=lambda: {"loss": Claim()})
    """By output, the main one first. Any other output is a logged metric."""
    options: Mapping[str, Option] = field(default_factory=dict)
    family: Family = TOKENS
    domain: Domain | None = None
    """The family's own, unless given."""
    slow: bool = False
    """A call takes a tenth of a second or more, so it gets fewer cases."""
    twins: Sequence[Twin] = ()
    optional_mask: bool = False
    """Whether it honours `batch.omit_mask`."""
    exempt: Mapping[str, str] = field(default_factory=dict)
    """Checks that cannot apply, each with the reason that the report prints."""
    out_of_reach: Mapping[str, str] = field(default_factory=dict)
    """Checks whose input its own pipeline cannot produce, with why. Their findings are notes."""
    requires: Mapping[str, Setting] = field(default_factory=dict)
    """What the driver sets, against the framework's defaults, to select this code."""
    description: str = ""
    reach: Reach = "function"
    location: object = None
    """The function or class that holds the formula."""
    stand_ins: Sequence[str] = ()
    covers: Sequence[str] = ()
    """The entries of `Catalogue.registered` that this target runs."""
    topic: Literal["PPO", "GRPO advantage", "GSPO", "CISPO", "KL"] | None = None
    """Its row in the report's table across frameworks."""
    equalities: Mapping[str, Equality] = field(default_factory=dict)
    """By output, of a user's target. They become claims and twins once the upstream is loaded."""

    def __post_init__(self) -> None:
        if sum(way is not None for way in (self.run, self.run_step, self.trainer)) != 1:
            raise ValueError("a target needs exactly one of `run` and `run_step`, or a `trainer`")
        for check, reason in self.exempt.items():
            if check not in CHECKS or not reason:
                raise ValueError(f"an exemption needs a known check and a reason, not {check!r}")

    @property
    def takes_splits(self) -> bool:
        """Whether a batch can be handed over in micro-batches, or on several ranks."""
        if self.trainer is None:
            return self.run_step is not None
        return self.trainer.micro_batches or self.ranks


def training(trainer: Trainer) -> dict[str, Any]:
    """The fields of a Target that lead to a framework's training step."""
    return {"trainer": trainer, "family": ROLLOUTS, "reach": "trainer", "ranks": True}


@dataclass(frozen=True)
class Offered:
    """A setting of the upstream's that bears on a loss."""

    key: str
    """As its users write it."""
    name: str
    """As a target that has it names its option."""
    targets: Sequence[str]
    """Ids, or their first parts: where such an option is this setting."""


@dataclass(frozen=True, kw_only=True)
class Catalogue:
    """What an adapter's `catalogue(release)` returns."""

    targets: Mapping[str, Callable[[], Target]]
    """Builders by id. One that raises gives `error` for its own target alone."""
    registered: Sequence[str] = ()
    """What the upstream's registries and loss classes hold in this release."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """Why a registered name has no target, or why none varies the setting of that key or name."""
    settings: Callable[[Mapping[str, Target]], Iterable[Offered]] = lambda _: ()
    """From the targets that work, by id. One that none of them varies is shown as not checked."""
    not_run: Mapping[str, str] = field(default_factory=dict)
    """Paths through the upstream that no target runs, each with the reason."""
    reader: RunReader | None = None
    """For `preflight`, and for profiles that name a training config."""


Function = TypeVar("Function", bound=Callable[..., Any])
TARGET_ATTRIBUTE = "__rlparity_target__"
DECLARED: list[Callable[..., Any]] = []
"""Every marked function, so that one whose name is reused is refused and not lost."""


OneClaim: TypeAlias = Reference | Claim | Equality | None
Claims: TypeAlias = OneClaim | Mapping[str, OneClaim]


def target(
    claim: Claims = None,
    *,
    micro_batches: bool = False,
    domain: Domain | None = None,
    exempt: Mapping[str, str] | None = None,
    arguments: Mapping[str, str] | None = None,
) -> Callable[[Function], Function]:
    """Mark a function of a batch, or of its tensors, as a target. It is left as it is."""
    return _marking(declaration(claim, micro_batches, domain, exempt, arguments))


def step(
    claim: Reference | Claim, *, temperature: float = 1.0, ranks: int = 1
) -> Callable[[Function], Function]:
    """Mark a function of a model and rollouts as a training step. It is left as it is."""
    reference = claim.reference if isinstance(claim, Claim) else claim
    if not isinstance(reference, Reference):
        raise TypeError(f"rlparity.step takes a reference such as PPO(...), not {claim!r}")
    if others := [part for _, part in parts(reference) if part.family != TOKENS.name]:
        raise ValueError(f"a step claims a loss on tokens, which {type(others[0]).__name__} is not")
    if not (isinstance(temperature, int | float) and 0 < temperature < math.inf):
        raise ValueError(f"temperature must be a number above 0, not {temperature!r}")
    if ranks not in (1, 2):
        raise ValueError(f"ranks must be 1 or 2, not {ranks!r}")
    claims = {"loss": _as_claim(claim)}
    return _marking(
        lambda function: Target(
            trainer=own_trainer(function, temperature, int(ranks)),
            family=ROLLOUTS_IN_SHARES,
            reach="trainer",
            ranks=ranks > 1,
            claims=claims,
            domain=_inputs_for(claims)[1],
            description=_first_line(function),
            location=function,
        )
    )


def _first_line(function: Callable[..., Any]) -> str:
    return (function.__doc__ or "").strip().partition("\n")[0]


def _marking(declare: Callable[[Callable[..., Any]], Target]) -> Callable[[Function], Function]:
    def mark(function: Function) -> Function:
        setattr(function, TARGET_ATTRIBUTE, declare(function))
        DECLARED.append(function)
        return function

    return mark


def declaration(
    claim: Claims,
    micro_batches: bool,
    domain: Domain | None,
    exempt: Mapping[str, str] | None,
    arguments: Mapping[str, str] | None,
) -> Callable[[Callable[..., Any]], Target]:
    """In two steps, so that a bad claim is refused where it is written."""
    by_output = claim if isinstance(claim, Mapping) else {"loss": claim}
    claims = {output: _as_claim(each) for output, each in by_output.items()} or {"loss": Claim()}
    family, inferred = _inputs_for(claims)
    if arguments and micro_batches:
        raise ValueError("with micro_batches, the function takes a list of batches: no `arguments`")
    equalities = {k: each for k, each in by_output.items() if isinstance(each, Equality)}
    if equalities and "twin" in (exempt or {}):
        raise ValueError("`twin` is the comparison with the upstream: equal_to needs it")

    def declare(function: Callable[..., Any]) -> Target:
        return Target(
            **calling(function, micro_batches, family, arguments or {}),
            claims=claims,
            family=family,
            domain=_narrowed(domain, inferred),
            exempt=exempt or {},
            description=_first_line(function),
            reach="caller" if micro_batches else "function",
            equalities=equalities,
        )

    return declare


def calling(
    function: Callable[..., Any], micro_batches: bool, family: Family, arguments: Mapping[str, str]
) -> dict[str, Any]:
    """The fields of a Target that lead to a user's function."""
    if micro_batches:
        return {"run_step": lambda step, _: function(list(step[0])), "location": function}
    return {"run": bind(function, arguments, ["mask", *family.by_name]), "location": function}


def settled(declared: Target) -> Target:
    """Once its file is loaded whole, a function of tensors is asked which shapes it takes."""
    if not isinstance(declared.run, Binding):
        return declared
    run, domain = declared.run.settled(declared.family), declared.domain or declared.family.domain
    by_row = run.by_row or domain.row_advantages
    return replace(declared, run=run, domain=replace(domain, row_advantages=by_row))


def _as_claim(claim: object) -> Claim:
    if isinstance(claim, Claim):
        if isinstance(claim.reference, Equality):
            raise TypeError("give equal_to(...) as the claim itself, not inside a Claim")
        return claim
    if isinstance(claim, Equality):
        return Claim(basis=f"it claims to equal {claim.target}")
    if claim is None or isinstance(claim, Reference):
        return Claim(claim)
    if isinstance(claim, type) and issubclass(claim, Reference):
        raise TypeError(f"{claim.__name__} is a class: give it its fields, {claim.__name__}(...)")
    if isinstance(claim, str):
        raise TypeError(f"to claim an upstream's target, write rlparity.equal_to({claim!r})")
    raise TypeError(
        f"rlparity.target takes a reference such as PPO(...), not {claim!r}; "
        "write @rlparity.target() for the laws alone"
    )


def _inputs_for(claims: Mapping[str, Claim]) -> tuple[Family, Domain]:
    references = [
        part
        for claim in claims.values()
        if isinstance(claim.reference, Reference)
        for _, part in parts(claim.reference)
    ]
    names = {reference.family for reference in references}
    if unknown := names - set(FAMILIES):
        raise ValueError(f"a reference's family is one of {list(FAMILIES)}, not {unknown.pop()!r}")
    family = FAMILIES[min(names - {"tokens"}, default="tokens")]
    if names in (set(), {"tokens", "groups"}):
        family = EVERY_REGIME
    by_row = any(reference.row_advantages for reference in references)
    return family, replace(family.domain, row_advantages=by_row)


def _narrowed(given: Domain | None, inferred: Domain) -> Domain:
    if given is None:
        return inferred
    by_row = given.row_advantages or inferred.row_advantages
    return replace(given, row_advantages=by_row, pairs=given.pairs or inferred.pairs)
