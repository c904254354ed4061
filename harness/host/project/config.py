"""The project's configuration: rlparity.toml, or [tool.rlparity] in pyproject.toml."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from rlparity.host.documents import Strict, read_toml, require_known_format, validated
from rlparity.host.errors import UsageError
from rlparity.host.limits import DEFAULT_CASES, MAX_CASES

FILE_NAME = "rlparity.toml"
FORMAT = 1


class ProfileTable(Strict):
    targets: list[str] = []
    settings: dict[str, Any] = {}
    config: str | None = None
    overrides: list[str] = []
    runs: list[str] = []

    @field_validator("settings")
    @classmethod
    def _scalars_only(cls, settings: dict[str, Any]) -> dict[str, Any]:
        for name, value in settings.items():
            if not isinstance(value, bool | int | float | str):
                raise ValueError(f"{name} must be a number, a string, true or false")
        return settings


class Config(Strict):
    format: int = FORMAT
    check: list[str] | None = None
    optional: list[str] = []
    cases: Annotated[int, Field(ge=0, le=MAX_CASES)] = DEFAULT_CASES
    fail_on: Literal["wrong", "fragile"] = "wrong"
    pins: list[str] | None = None
    accepted: str = "rlparity-accepted.toml"
    sources: dict[str, str] = {}
    plugins: dict[str, list[str]] = {}
    profile: dict[str, ProfileTable] = {}


def find_config(start: Path) -> Path | None:
    """The nearest one at or above `start`, inside its repository."""
    for folder in (start, *start.parents):
        own, shared = folder / FILE_NAME, folder / "pyproject.toml"
        in_pyproject = shared.is_file() and _tool_table(shared) is not None
        if own.exists() and in_pyproject:
            raise UsageError(f"Both {own} and [tool.rlparity] in {shared} exist. Keep one.")
        if own.exists() or in_pyproject:
            return own if own.exists() else shared
        if (folder / ".git").exists():
            break
    return None


def read_config(path: Path) -> Config:
    within = "tool.rlparity" if path.name == "pyproject.toml" else ""
    table = _tool_table(path) if within else read_toml(path)
    if table is None:
        raise UsageError(f"{path} has no [tool.rlparity].")
    require_known_format(table, FORMAT, path)
    return validated(Config, table, path, within)


def _tool_table(path: Path) -> Any:
    tools = read_toml(path).get("tool")
    return tools.get("rlparity") if isinstance(tools, dict) else None
