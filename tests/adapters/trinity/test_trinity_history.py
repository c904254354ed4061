from functools import cache

import pytest
from release_runs import search

pytestmark = pytest.mark.history

SEARCHED = {
    "0.4.0": ["policy/dpo", "advantage/ppo"],
    "0.5.2": ["policy/sft_is", "advantage/on_policy_distill"],
    "0.6.0": ["policy/sft_is", "advantage/on_policy_distill"],
}
STILL_IN_THE_PIN = {
    **{f"policy/{name}": "reference" for name in ("dpo", "sapo", "sppo", "topr")},
    **{f"advantage/{n}": "reference" for n in ("ppo", "reinforceplusplus", "grpo/rank_penalty")},
    "policy/rec": "runs",
}
BEFORE_0_6 = STILL_IN_THE_PIN | {"advantage/on_policy_distill": "runs"}
# For the first release of each era of the drivers.
DEPARTING = dict.fromkeys(["0.4.0", "0.5.0", "0.5.1", "0.5.2"], BEFORE_0_6)
DEPARTING["0.6.0"] = STILL_IN_THE_PIN


@cache
def release(version):
    return search(f"trinity=={version}", SEARCHED.get(version, ()), sweep=True)


@pytest.mark.parametrize("version", DEPARTING)
def test_in_every_era_only_the_faulty_targets_depart_from_their_claims(version):
    found = release(version)
    assert found.unfit == set()
    assert {entry.level for entry in found.coverage} == {"reference"}
    assert found.departing == DEPARTING[version]


@pytest.mark.parametrize(("version", "summed"), [("0.5.2", False), ("0.6.0", True)])
def test_micro_batches_are_summed_unweighted_only_from_0_6(version, summed):
    findings = release(version).wrong("policy/sft_is")
    diagnoses = [f.diagnosis or "" for f in findings if "split" in f.checks]
    assert diagnoses
    assert any("number of micro-batches" in each for each in diagnoses) is summed


@pytest.mark.parametrize(("version", "raises"), [("0.5.2", True), ("0.6.0", False)])
def test_on_policy_distillation_finds_its_teacher_only_from_0_6(version, raises):
    assert bool(release(version).failing("advantage/on_policy_distill", "runs")) is raises


@pytest.mark.parametrize(
    ("target", "words"), [("policy/dpo", "count as one pair"), ("advantage/ppo", "across a hole")]
)
def test_the_oldest_release_already_has_the_fault(target, words):
    assert any(words in (f.diagnosis or "") for f in release("0.4.0").wrong(target))
