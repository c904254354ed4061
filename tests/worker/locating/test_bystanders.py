"""No patch mends one finding at the cost of what was right."""

import shutil
import subprocess

import pytest
import torch
from in_process import check, wrong
from live import run_check
from user_files import user_file

from rlparity.api import Claim, Option, Target
from rlparity.references import BehaviourCloning


def checked(folder, patch=None):
    (folder / "bystanders.py").write_text(user_file("bystanders.py"))
    if patch:
        subprocess.run(["git", "apply", "-"], input=patch, text=True, cwd=folder, check=True)
    run = run_check("bystanders.py", "--cases", 0, cwd=folder)
    return {each.id: each for each in run.findings if each.severity == "wrong"}


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    return checked(tmp_path_factory.mktemp("bystanders"))


def finding_of(found, name):
    (finding,) = [each for each in found.values() if each.target == f"bystanders/{name}"]
    return finding


def test_a_helper_that_another_caller_needs_is_not_patched(before):
    assert finding_of(before, "by_a_wrong_helper").remedy.patch is None


@pytest.mark.skipif(not shutil.which("git"), reason="git applies the patch")
def test_a_helper_that_is_wrong_for_all_its_callers_is_patched(before, tmp_path):
    victims = [finding_of(before, name) for name in ("is_a_victim", "another_victim")]
    after = checked(tmp_path, victims[0].remedy.patch)
    assert before.keys() - after.keys() == {each.id for each in victims}


@pytest.mark.parametrize("body", ["time.sleep(3600)", "os._exit(3)", "raise KeyError"])
def test_a_broken_neighbour_costs_no_patch_and_hides_no_other_caller(body, tmp_path):
    broken = f"import os, time\n\n@rlparity.target(BY_TOKEN)\ndef broken(batch):\n    {body}\n\n"
    source = user_file("bystanders.py").replace("def cloning(", f"{broken}def cloning(")
    (tmp_path / "bystanders.py").write_text(source)
    run = run_check("bystanders.py", "--cases", 0, "-k", "_a_", cwd=tmp_path)
    patched = {f.target: bool(f.remedy.patch) for f in run.findings if f.severity == "wrong"}
    assert patched == {
        "bystanders/by_a_wrong_helper": False,
        "bystanders/is_a_victim": True,
    }


def test_no_setting_that_was_right_is_broken():
    def run(batch, settings):
        total = -torch.where(batch.mask, batch.logp, 0.0).sum()
        if settings["fused"]:
            total = total * 2 * (1.0 if settings["packed"] else 0.5)
        return total / batch.mask.sum().clamp(min=1)

    options = {"fused": Option(False, [True]), "packed": Option(False, [True])}
    claims = {"loss": Claim(BehaviourCloning(aggregation="token_mean"))}
    (finding,) = wrong(check(Target(run=run, claims=claims, options=options), locate=True))
    assert finding.settings == {"fused": True, "packed": True}
    # To drop the 2 would cure it too, and halve the loss under `fused` alone.
    assert '+            total = total * 2 * (0.5 if settings["packed"]' in finding.remedy.patch
