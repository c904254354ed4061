"""A team's own training run: how it is launched, and what its framework makes of that."""

from dataclasses import field

from rlparity.model.record import Record
from rlparity.model.witness import Settings


class Launch(Record):
    """With no entry, no config and no argument, it is the framework's defaults."""

    origin: str
    """The script and line, the file, or the profile."""
    entry: str | None = None
    """The program or the module. A script's path is written as a module."""
    is_recipe: bool = False
    """The entry point is not the framework's own."""
    source: str | None = None
    """The file of a recipe's entry point, if it is here. It is never run."""
    roots: list[str] = field(default_factory=list)
    """Folders in which the project's own files are looked for."""
    arguments: list[str] = field(default_factory=list)
    unknown: dict[int, str] = field(default_factory=dict)
    """The arguments that are only a guess, by index, with what each hangs on."""
    config: str | None = None
    """A config file that was given without a command."""
    overrides: list[str] = field(default_factory=list)
    """Of a profile: key=value."""
    partial: bool = False
    """It may lack keys that the framework demands."""
    folder: str = "."
    variables: dict[str, str] = field(default_factory=dict)
    """What the script adds to the environment."""
    options: dict[str, str] = field(default_factory=dict)
    """Of the launchers before it."""
    remarks: list[str] = field(default_factory=list)
    """What of the script could not be read."""


class RunShape(Record):
    group: int | None = None
    """Responses to one prompt."""
    ranks: int = 2
    response: int | None = None
    """The most tokens that a response may have."""
    on_policy: bool = False
    """Each batch makes one update, so every importance ratio is 1."""
    equal_micro_batches: bool = False


class Reached(Record):
    """A target as one run uses it."""

    target: str
    settings: Settings
    keys: dict[str, str] = field(default_factory=dict)
    """The framework's key for each of its settings."""
    given: list[str] = field(default_factory=list)
    """The settings of the loss or the estimator that the user set."""
    shape: RunShape = field(default_factory=RunShape)
    suited: Settings = field(default_factory=dict)
    """For a cure: values that would suit this run."""


class TrainingRun(Record):
    upstream: str
    version: str
    settings: Settings
    """By the framework's own keys."""
    targets: list[str]
    not_checked: list[str]
    origin: str = ""
    version_origin: str = ""
    understood: dict[str, str] = field(default_factory=dict)
    """The loss, the estimator, the aggregation, the KL term and the splitting, in words."""
    no_effect: list[str] = field(default_factory=list)
    """Keys that the user set, and that leave this run's gradient as it is."""
    overrides: dict[str, str] = field(default_factory=dict)
    """By the id of a finding or a change: what cures it, or keeps the old gradients."""
    on_the_command_line: bool = True
    """False if overrides have to be written into the config file."""


class Reading(Record):
    run: TrainingRun
    reached: list[Reached]
    """The steps come first. A run with several algorithms may reach a target twice."""
    given: list[str] = field(default_factory=list)
    """The keys that the user set, and that the framework knows."""
    known: list[str] = field(default_factory=list)
    """All that it knows."""
