"""The result file: strict JSON, written from a run and read back into one."""

import json
import math
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rlparity.model.run import SCHEMA, Run


class ResultFileError(Exception):
    """A result file cannot be read. The message names the file and the place."""


def dumps(run: Run) -> str:
    """One line a result or finding: small for large witnesses, yet usable with grep and diff."""
    members = [f' "{name}": {_one_item_a_line(value)}' for name, value in plain(run).items()]
    return "{\n" + ",\n".join(members) + "\n}\n"


def load(path: Path | str) -> Run:
    document = _parse(Path(path))
    schema = document.get("schema") if isinstance(document, dict) else None
    if type(schema) is not int or schema < 1:
        raise ResultFileError(f"{path}: not an rlparity result: it has no `schema` number")
    if schema > SCHEMA:
        raise ResultFileError(
            f"{path}: schema {schema} is newer than this rlparity reads ({SCHEMA}); "
            "upgrade rlparity"
        )
    try:
        run = TypeAdapter(Run).validate_python(document)
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{s}]" if isinstance(s, int) else f".{s}" for s in first["loc"])
        raise ResultFileError(f"{path}: at {place.lstrip('.')}: {first['msg']}") from None
    for index, finding in enumerate(run.findings):
        if not finding.checks:
            raise ResultFileError(f"{path}: at findings[{index}].checks: it names no check")
    return run


def plain(value: Any) -> Any:
    """Dicts and lists, with non-finite numbers as "nan", "inf" and "-inf"."""
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
    return value


def _one_item_a_line(value: Any) -> str:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return "[\n  " + ",\n  ".join(map(_compact, value)) + "\n ]"
    return _compact(value)


def _compact(value: Any) -> str:
    return json.dumps(value, allow_nan=False, separators=(",", ":"))


def _parse(path: Path) -> Any:
    try:
        return json.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ResultFileError(f"{path}: cannot be read: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise ResultFileError(f"{path}: at byte {error.start}: not UTF-8 text") from None
    except json.JSONDecodeError as error:
        place = f"{path}:{error.lineno}:{error.colno}"
        raise ResultFileError(f"{place}: not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError) as error:
        raise ResultFileError(f"{path}: not an rlparity result: {error}") from None
