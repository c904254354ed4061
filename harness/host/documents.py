"""Reading the files that people write, and replacing files without ever leaving half of one."""

import ast
import tomllib
import warnings
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from rlparity.atomic import replace_text
from rlparity.host.errors import UsageError, suggestion

MAX_BYTES = 64 * 2**20


class Strict(BaseModel):
    """A table of one of our own formats, in which an unknown key is a mistake."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


Model = TypeVar("Model", bound=BaseModel)


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise UsageError(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MB.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: not UTF-8 (byte {error.start}). Save it as UTF-8.") from None


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        cause = str(error).replace("end of document", f"line {len(text.splitlines())}, the last")
        raise UsageError(f"{path}: not valid TOML: {cause}.") from None
    except RecursionError:
        raise UsageError(f"{path}: nested too deeply.") from None


def read_python(path: Path) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(read_text(path))
    except SyntaxError as error:
        raise UsageError(f"{path}:{error.lineno}: not valid Python: {error.msg}.") from None
    except (RecursionError, MemoryError, ValueError):
        raise UsageError(f"{path}: not Python that can be read.") from None


def require_known_format(table: object, newest: int, path: Path) -> None:
    found = table.get("format") if isinstance(table, dict) else None
    if isinstance(found, int) and not 1 <= found <= newest:
        raise UsageError(
            f"{path}: format: this rlparity reads format {newest}, not {found}. Upgrade rlparity."
        )


def validated(model: type[Model], data: object, path: Path, within: str = "") -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        # A misspelt key also makes the right one missing; the first is the cause.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        steps = (f"[{step + 1}]" if isinstance(step, int) else f".{step}" for step in first["loc"])
        place = (within + "".join(steps)).lstrip(".") or "top level"
        problem = first["msg"].removeprefix("Value error, ") + "."
        if first["type"] == "extra_forbidden":
            problem = "unknown key. " + suggestion(str(first["loc"][-1]), _keys_of(model))
        raise UsageError(f"{path}: {place}: {problem}") from None


def _keys_of(model: type[BaseModel]) -> set[str]:
    schema = model.model_json_schema()
    tables = [schema, *schema.get("$defs", {}).values()]
    return {key for table in tables for key in table.get("properties", {})}


def write_atomically(path: Path, text: str) -> None:
    try:
        replace_text(path, text)
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}.") from None
