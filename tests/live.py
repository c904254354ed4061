"""Running the command line, a worker, and code beside a real upstream, from tests."""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from rlparity.host.upstreams.environments import file_environment, resolve
from rlparity.host.upstreams.spec import upstream_names
from rlparity.host.upstreams.subjects import parse_subject
from rlparity.host.workers.process import Worker
from rlparity.model.requests import CheckTarget, Plan


def source_of(name):
    """A local repository of the upstream, from RLPARITY_<NAME>_SOURCE."""
    folder = os.environ.get(f"RLPARITY_{name.upper().replace('-', '_')}_SOURCE")
    return Path(folder) if folder else None


def source_arguments():
    found = {name: source_of(name) for name in upstream_names()}
    return [f"--source={name}={folder}" for name, folder in found.items() if folder]


def skip_without_source(spec):
    if spec.from_git and source_of(spec.name) is None:
        variable = f"RLPARITY_{spec.name.upper().replace('-', '_')}_SOURCE"
        pytest.skip(f"{spec.name} was not run: set {variable} to a clone of its repository")


def environment_of(subject):
    """For "verl" or "verl==0.9.0"."""
    wanted = parse_subject(subject)
    skip_without_source(wanted.spec)
    return resolve(wanted.spec, wanted.version or wanted.spec.pin, source_of(wanted.spec.name))


def worker_for(file, find_upstream=None):
    return Worker(replace(file_environment(file), find_upstream=find_upstream))


def check_in(worker, target, recipes=(), illustrate=False):
    """On the fixed cases, and then on `recipes`."""
    plan = Plan(seed=0, recipes=list(recipes), illustrate=illustrate)
    return worker.ask(CheckTarget(target=target, plan=plan))


def run_cli(*arguments, cwd=None, env=None):
    """The finished process. Without `cwd` it runs in an empty folder, so no project applies."""
    with tempfile.TemporaryDirectory() as empty:
        return subprocess.run(
            [sys.executable, "-m", "rlparity", *map(str, arguments)],
            cwd=cwd or empty,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
        )


def run_pytest(folder, *arguments):
    """By test, None if it passed, or else the kind and text of its outcome."""
    clean = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    subprocess.run(
        [sys.executable, "-m", "pytest", "--junitxml=junit.xml", *arguments],
        cwd=folder,
        env=clean,
        capture_output=True,
        text=True,
    )
    return {
        f"{case.get('classname')}.{case.get('name')}": next(
            (f"{each.tag}: {each.text}" for each in case), None
        )
        for case in ElementTree.parse(folder / "junit.xml").iter("testcase")
    }


def run_check(*arguments, cwd=None):
    """The Run of `rlparity check`. Unless the arguments say otherwise: seed 0 and one job."""
    from rlparity.report.json_file import load

    arguments = [str(each) for each in arguments]
    for position, argument in enumerate(arguments):
        name = argument.partition("==")[0]
        if name in upstream_names() and (position == 0 or arguments[position - 1][0] != "-"):
            wanted = parse_subject(argument)
            skip_without_source(wanted.spec)
            if source_of(name):
                arguments[position] = f"{name}=={wanted.version or wanted.spec.pin}"
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch, "run.json")
        defaults = ["--seed", 0, "--jobs", 1, "--out", Path(scratch, "out"), *source_arguments()]
        done = run_cli("check", *defaults, *arguments, "--json", result, cwd=cwd)
        assert result.exists(), f"exit code {done.returncode}\n{done.stdout}{done.stderr}"
        return load(result)


def run_in_overlay(subject, script, *arguments):
    """The standard output of a Python file run beside that upstream."""
    environment = environment_of(subject)
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run(
            [environment.python, script, *arguments],
            cwd=scratch,
            env=environment.variables(),
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
