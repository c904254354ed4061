"""The import rules between the rooms, and what the package must hold."""

import ast
import re
import subprocess
import sys
import tomllib
from collections import defaultdict
from functools import cache
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from rlparity.families import FAMILIES, ROLLOUT_LOGP
from rlparity.families.transitions import EPISODES, TRANSITIONS
from rlparity.host.upstreams.spec import all_upstreams
from rlparity.model.checks import CHECKS

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
FOLDERS = PYPROJECT["tool"]["setuptools"]["package-dir"]
FILES = {
    ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts]).removesuffix(
        ".__init__"
    ): path
    for package, folder in FOLDERS.items()
    for path in (ROOT / folder).rglob("*.py")
}
BESIDE_UPSTREAM = [
    *("redaction", "references", "model", "families", "steps"),
    *("gradients", "binding", "configs", "api", "causes", "toy", "worker"),
]
"""In order: each may import torch, and those before it."""
ORDERS = {
    "worker": "wire seeding targets ranks isolation sides cases rule probes checks search"
    " configs diagnosis formulas locating evidence scripts handlers __main__",
    "host": "errors limits documents progress batches acceptance upstreams shell launch workers"
    " project runs cli lock",
}


def within(module, packages):
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def nodes(package):
    found = [module for module in FILES if within(module, [package])]
    assert found
    return ((module, node) for module in found for node in ast.walk(tree(module)))


@cache
def tree(module):
    return ast.parse(FILES[module].read_text())


def imports(package):
    """Those inside functions and under TYPE_CHECKING too."""
    for module, node in nodes(package):
        if isinstance(node, ast.Import):
            yield from ((module, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from ((module, name if name in FILES else node.module) for name in names)


@pytest.mark.parametrize("room", BESIDE_UPSTREAM)
def test_what_runs_beside_an_upstream_imports_only_torch_and_the_rooms_before_it(room):
    rooms = BESIDE_UPSTREAM[: BESIDE_UPSTREAM.index(room) + 1]
    allowed = ["torch", *(f"rlparity.{each}" for each in rooms), *sys.stdlib_module_names]
    # A rank has them, since its trainer does.
    allowed += ["transformers", "tokenizers", "safetensors"] * (room == "steps")
    assert [each for each in imports(f"rlparity.{room}") if not within(each[1], allowed)] == []


@pytest.mark.parametrize("room", ["model", "host", "report"])
def test_the_host_and_the_reports_import_nothing_that_needs_torch(room):
    rooms = [each for each in (*BESIDE_UPSTREAM, "adapters") if each not in ("redaction", "model")]
    banned = ["torch", *(f"rlparity.{each}" for each in rooms)]
    assert [each for each in imports(f"rlparity.{room}") if within(each[1], banned)] == []


@pytest.mark.parametrize("room", ORDERS)
def test_a_rooms_folders_import_only_those_before_them(room):
    def place(module):
        return ORDERS[room].split().index(module.split(".")[2])

    inside = [each for each in imports(f"rlparity.{room}") if within(each[1], [f"rlparity.{room}"])]
    assert [each for each in inside if place(each[1]) > place(each[0])] == []


def test_no_files_import_one_another_in_a_circle():
    needs = defaultdict(set)
    for module, imported in imports("rlparity"):
        # The package's own names are loaded on first use.
        if imported in FILES and module != "rlparity":
            needs[module].add(imported)
    assert len(list(TopologicalSorter(needs).static_order())) > 300


@pytest.mark.parametrize("spec", all_upstreams(), ids=lambda spec: spec.name)
def test_an_adapter_imports_only_the_public_rooms_and_itself(spec):
    public = ["rlparity.api", "rlparity.configs", "rlparity.families", "rlparity.references"]
    shared = ("declaring", "hardware", "data_rows", "heads", "logged", "slopes")
    allowed = [*public, *(f"rlparity.adapters.{each}" for each in shared), spec.adapter]
    ours = [each for each in imports(spec.adapter) if within(each[1], ["rlparity"])]
    assert [each for each in ours if not within(each[1], allowed)] == []


def test_the_harness_names_no_upstream():
    names = "|".join(spec.name.replace("-", "[-_]") for spec in all_upstreams())
    pattern = re.compile(rf"\b({names})\b", re.IGNORECASE)
    files = (ROOT / "harness").rglob("*.py")
    assert [path.name for path in files if pattern.search(path.read_text())] == []


def test_the_worker_knows_no_field_but_the_mask_by_name():
    families = [*FAMILIES.values(), TRANSITIONS, EPISODES]
    fields = {ROLLOUT_LOGP.name, *(name for family in families for name in family.by_name)}
    # `match` says that it compared "values", and a script's writer reads a function's `returns`.
    fields -= {"values", "returns"}
    named = []
    for module, node in nodes("rlparity.worker"):
        words = [node.value] if isinstance(node, ast.Constant) else []
        if isinstance(node, ast.Call) and getattr(node.func, "attr", "") == "having":
            words = [keyword.arg for keyword in node.keywords]
        named += [(module, word) for word in words if word in fields]
    stages = ["rlparity.worker.diagnosis.stages", "rlparity.worker.ranks.blame"]
    assert sorted(named) == [(module, "advantages") for module in stages]  # The name of a stage.


def test_each_check_of_the_table_has_its_file_and_no_other_is_there():
    files = {path.stem for path in (ROOT / "harness/worker/checks").glob("[!_]*.py")}
    assert files == set(CHECKS)


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for module in (each for each in FILES if not within(each, ["rlparity.adapters"])):
        for node in tree(module).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name.lstrip("_")].append(module)
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


def test_every_folder_of_code_is_packaged():
    found = {module for module, path in FILES.items() if path.name == "__init__.py"}
    assert {path.parent for path in FILES.values()} == {FILES[each].parent for each in found}
    assert found == set(PYPROJECT["tool"]["setuptools"]["packages"])


def test_every_adapter_has_an_entry_point_and_a_lock():
    folders = {path.parent.name for path in (ROOT / "adapters").glob("*/upstream.toml")}
    assert {spec.folder.name for spec in all_upstreams() if spec.lock_file.is_file()} == folders


def test_help_imports_neither_torch_nor_hypothesis():
    command = [sys.executable, "-X", "importtime", "-m", "rlparity", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "hypothesis", "numpy"}
