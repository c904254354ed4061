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
    assert finding_of(before, "by_the_wrong_helper").remedy.patch is None


@pytest.mark.skipif(not shutil.which("git"), reason="git applies the patch")
def test_a_helper_that_is_wrong_for_all_its_callers_is_patched(before, tmp_path):
    victims = [finding_of(before, name) for name in ("one_of_two_victims", "the_other_victim")]
    after = checked(tmp_path, victims[0].remedy.patch)
    assert before.keys() - after.keys() == {each.id for each in victims}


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
