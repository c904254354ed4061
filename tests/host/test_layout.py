"""The import rules between the rooms, and what the package must hold."""

import ast
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from rlparity.host.upstreams.spec import all_upstreams

ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
BESIDE_UPSTREAM = ["torch", *(f"rlparity.{room}" for room in ("model", "families", "references"))]
MAY_IMPORT = {
    "references": ["torch", "rlparity.references"],
    "harness/model": ["rlparity.model"],
    "harness/families": BESIDE_UPSTREAM,
    "harness/worker": [*BESIDE_UPSTREAM, "rlparity.api", "rlparity.causes", "rlparity.worker"],
}


def imports(folder):
    files = sorted((ROOT / folder).rglob("*.py"))
    assert files
    for path in files:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from ((path.name, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((path.name, f"{node.module}.{alias.name}") for alias in node.names)


def within(module, packages):
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


@pytest.mark.parametrize("room", MAY_IMPORT)
def test_a_room_imports_only_what_it_may(room):
    allowed = [*MAY_IMPORT[room], *sys.stdlib_module_names]
    assert [each for each in imports(room) if not within(each[1], allowed)] == []


@pytest.mark.parametrize("room", ["harness/host", "harness/report"])
def test_the_host_and_the_reports_import_nothing_that_needs_torch(room):
    rooms = ("api", "worker", "families", "references", "adapters")
    banned = ["torch", *(f"rlparity.{each}" for each in rooms)]
    assert [each for each in imports(room) if within(each[1], banned)] == []


@pytest.mark.parametrize("spec", all_upstreams(), ids=lambda spec: spec.name)
def test_an_adapter_imports_only_the_public_rooms_and_itself(spec):
    allowed = ["rlparity.api", "rlparity.families", "rlparity.references", spec.adapter]
    ours = [
        each for each in imports(f"adapters/{spec.folder.name}") if within(each[1], ["rlparity"])
    ]
    assert [each for each in ours if not within(each[1], allowed)] == []


def test_the_harness_names_no_upstream():
    names = "|".join(spec.name.replace("-", "[-_]") for spec in all_upstreams())
    pattern = re.compile(rf"\b({names})\b", re.IGNORECASE)
    files = (ROOT / "harness").rglob("*.py")
    assert [path.name for path in files if pattern.search(path.read_text())] == []


def test_every_folder_of_code_is_packaged():
    setuptools = PYPROJECT["tool"]["setuptools"]
    found = {
        ".".join([package, *path.parent.relative_to(ROOT / folder).parts])
        for package, folder in setuptools["package-dir"].items()
        for path in (ROOT / folder).rglob("*.py")
    }
    assert found == set(setuptools["packages"])


def test_every_adapter_has_an_entry_point_and_a_lock():
    folders = {path.parent.name for path in (ROOT / "adapters").glob("*/upstream.toml")}
    assert {spec.folder.name for spec in all_upstreams() if spec.lock_file.is_file()} == folders


def test_help_imports_neither_torch_nor_hypothesis():
    command = [sys.executable, "-X", "importtime", "-m", "rlparity", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "hypothesis", "numpy"}
