"""What the search finds on the pin."""

import json
from pathlib import Path

import pytest
from live import environment_of
from reference_cases import value
from release_runs import search
from script_runs import run_scripts
from seeded_faults import Edit, with_fault

from rlparity.host.limits import DEFAULT_CASES
from rlparity.references import KL

pytestmark = pytest.mark.live

BESIDE = Path(__file__).with_name("beside")

PADDED, STATISTICS, MEAN = "padded size", "statistics taken before it", "Takes the mean"
ONE_STEP, NO_LAMBDA = "by γ, not by γⁿ", "with 0 for λ"
# Target, output and the settings that it needs: words of each diagnosis, or None for an exception.
WRONG = {
    ("cispo", "loss_objective", "reduction"): [MEAN],
    ("clip_ppo", "loss_objective", "mask_key", "normalize_advantage"): ["by n, not n − 1"],
    ("clip_ppo", "loss_objective", "normalize_advantage"): [STATISTICS],
    ("cql_lagrange", "loss_alpha_prime", "reduction"): [MEAN],
    ("dapo", "loss_objective", "reduction"): [MEAN],
    ("discrete_cql", "loss_qvalue"): ["from the online network"],
    ("discrete_iql", "loss_qvalue", "steps_to_next_obs"): [ONE_STEP],
    ("discrete_sac", "loss_qvalue", "skip_done_states"): ["truncated episode no future"],
    ("distributional_dqn", "loss", "steps_to_next_obs"): [None, "No known cause"],
    ("dreamer/actor", "loss_actor"): [NO_LAMBDA],
    ("dreamer/model", "loss_model_reco", "observations"): ["Takes the sum over tokens"],
    ("dreamer_v3/actor", "loss_actor"): [NO_LAMBDA],
    ("dreamer_v3/model", "loss_model_kl", "unimix"): ["unimix has no effect"],
    ("gail", "loss"): [None],
    ("gail", "loss", "use_grad_penalty"): [STATISTICS],
    ("grpo", "loss_entropy", "reduction"): [MEAN],
    ("grpo", "loss_kl_to_inference"): [PADDED],
    ("grpo", "loss_kl_to_ref"): [PADDED],
    ("grpo", "loss_objective", "reduction"): [MEAN],
    ("iql", "loss_qvalue", "steps_to_next_obs"): [ONE_STEP],
    ("kl_penalty_ppo", "beta"): ["Ignores the mask"],
    ("kl_penalty_ppo", "loss_objective"): ["before the backward pass", STATISTICS],
    ("llm/token_advantages", "loss_objective"): ["Pads advantages on the right"],
    ("redq", "loss_qvalue"): [None],
    ("redq", "loss_qvalue", "steps_to_next_obs"): [ONE_STEP],
    ("sac", "loss_actor", "skip_done_states"): [None, None],
    ("sac", "loss_qvalue", "flat", "skip_done_states"): ["No known cause"],
    ("sft", "loss_kl_to_ref"): [PADDED],
    ("td3_bc", "loss_actor"): [STATISTICS],
    ("td3_bc", "loss_actor", "priority_weight"): ["No known cause"],
    ("value/gae", "advantage", "auto_reset_env"): ["No known cause"],
    ("value/gae", "value_target", "auto_reset_env"): ["No known cause"],
    ("value/gae_with_a_network", "advantage", "shifted", "time_dim"): ["No known cause"],
    ("value/gae_with_a_network", "value_target", "shifted", "time_dim"): ["No known cause"],
    ("value/gae", "advantage", "gamma"): [None],
    ("value/gae", "advantage", "lmbda"): [None],
    ("value/td1", "advantage", "gamma"): [None],
    ("value/td_lambda", "advantage", "gamma"): [None],
    ("value/td_lambda", "advantage", "lmbda"): [None],
    ("value/vtrace", "advantage"): ["likeliest action"],
    ("value/vtrace", "value_target"): ["likeliest action"],
    ("value/vtrace_with_a_network", "advantage"): ["likeliest action"],
    ("value/vtrace_with_a_network", "value_target"): ["likeliest action"],
}
SLOW_AND_SOUND = [
    f"torchrl/{name}"
    for names in (
        ("ppo", "a2c", "reinforce", "td3", "sac_value", "crossq", "cql"),
        ("online_dt", "llm/kl_mask", "llm/unpadded", "distillation", "mc_advantage/steps"),
        ("ippo", "sac_value/critics", "gail/mixing", "value/team_gae"),
        ("sac/tanh", "tqc", "dreamer/value", "dreamer_v3/value", "dreamer_v3/replay_value"),
        ("dqn", "ddpg", "dt", "bc_deterministic", "reward_model"),
        (f"value/{each}_with_a_network" for each in ("td0", "td1", "td_lambda")),
    )
    for name in names
]
SLOW_AND_FAULTY = [
    f"torchrl/{name}"
    for names in (
        ("iql", "discrete_iql", "discrete_sac", "discrete_cql", "cql_lagrange", "sac", "redq"),
        ("dreamer/actor", "dreamer/model", "dreamer_v3/actor", "dreamer_v3/model"),
        ("distributional_dqn", "value/gae_with_a_network", "value/vtrace_with_a_network"),
    )
    for name in names
]
IN_THE_HISTORY = ["torchrl/kl_penalty_ppo/schedule", *SLOW_AND_FAULTY]


@pytest.fixture(scope="module")
def searched():
    return search(
        "torchrl",
        without=SLOW_AND_SOUND + IN_THE_HISTORY,
        scripts_for=["torchrl/grpo", "torchrl/td3_bc"],
    )


@pytest.fixture(scope="module")
def endings(searched):
    environment = environment_of("torchrl")
    scripts = {
        "figures": (BESIDE / "padded_kl.py").read_text(),
        "padded KL": padded_kl(searched.findings).script,
        "td3_bc": searched.wrong("torchrl/td3_bc")[0].script,
    }
    return dict(zip(scripts, run_scripts(list(scripts.values()), environment), strict=True))


def printed(ending):
    assert ending.error is None
    return json.loads(ending.output.splitlines()[-1])


def padded_kl(findings):
    (finding,) = [f for f in findings if (f.target, f.output) == ("torchrl/grpo", "loss_kl_to_ref")]
    assert (finding.severity, finding.settings) == ("wrong", {})
    assert {"padding", "value"} <= set(finding.checks)
    assert PADDED in finding.diagnosis
    assert finding.witness.rows <= 2
    assert finding.witness.width <= 4
    return finding


def assert_exactly_the_known_faults(searched):
    found, checked = {}, {each.info.id.removeprefix("torchrl/") for each in searched.checked}
    for finding in searched.wrong():
        key = finding.target.removeprefix("torchrl/"), finding.output, *sorted(finding.settings)
        found.setdefault(key, []).append(finding)
    assert not searched.errors
    assert found.keys() == {key for key in WRONG if key[0] in checked}
    for key, findings in found.items():
        for words, finding in zip(WRONG[key], findings, strict=True):
            said = finding.diagnosis or finding.known
            assert words in said if words else " raises " in finding.summary


def test_exactly_the_known_faults_are_wrong_and_each_has_its_diagnosis(searched):
    assert_exactly_the_known_faults(searched)


@pytest.mark.history
def test_so_they_are_in_the_slower_targets():
    searched = search("torchrl", SLOW_AND_FAULTY)
    assert_exactly_the_known_faults(searched)
    priorities = {f.target: f for f in searched.findings if f.output == "td_error"}
    assert ONE_STEP in priorities["torchrl/iql"].diagnosis
    assert priorities["torchrl/iql"].severity == "note"


@pytest.mark.history
def test_the_priority_of_sac_with_a_value_network_is_judged(tmp_path):
    def failing(subject):
        found = search(subject, ["sac_value/critics"]).findings
        return [each.checks[0] for each in found if each.output == "td_error"]

    edit = Edit("torchrl/objectives/sac.py", "(pred_val - target_chunks)", "pred_val")
    assert failing("torchrl") == []
    assert failing(with_fault("torchrl", tmp_path, edit)) == ["value"]


@pytest.mark.history
def test_an_estimator_that_other_losses_share_is_not_blamed_for_how_dreamer_calls_it():
    (finding,) = search("torchrl", ["dreamer/actor"], scripts_for=["dreamer/actor"]).wrong()
    assert finding.line is None or finding.line.file.endswith("dreamer.py")


def test_the_real_kl_shrinks_with_the_width_and_the_reference_does_not(endings):
    assert printed(endings["figures"]) == pytest.approx([0.267336, 0.114573], abs=1e-6)
    valid = {"logp": [[-2, -0.5], [-0.2, -1.5, -3]], "ref_logp": [[-1, -0.5], [-0.4, -1, -2]]}
    reference = KL(estimator="k3", aggregation="token_mean")
    assert value(reference, valid) == pytest.approx(0.320803, abs=1e-6)


@pytest.mark.parametrize("name", ["padded KL", "td3_bc"])
def test_a_script_shows_its_fault_on_its_own(endings, name):
    assert endings[name].error.startswith("AssertionError")
    assert "the reference" in endings[name].output
    assert not endings[name].used_rlparity


def test_padded_metrics_are_notes(searched):
    padded = [f for f in searched.findings if f.target == "torchrl/grpo" and "padding" in f.checks]
    notes = {finding.output for finding in padded if finding.severity == "note"}
    assert {"kl_to_ref", "kl_approx", "clip_fraction", "entropy"} <= notes


def test_every_class_has_a_reference_or_a_reason_of_its_own(searched):
    gaps = [entry for entry in searched.coverage if entry.level != "reference"]
    assert len(searched.coverage) - len(gaps) == 44
    assert [entry.name for entry in gaps if "no working target" in entry.reason] == []
    assert searched.unexplained == []
    assert all(any(claim.reference for claim in info.claims) for info in searched.targets)


def test_a_new_subclass_gets_the_laws_or_says_why_not():
    found = search("torchrl", ["maskless", "odd", "next"], plugins=[BESIDE / "later_release.py"])
    assert found.outcomes("maskless")["padding"] == "fail"
    assert found.outcomes("next")["padding"] == "pass"
    assert found.outcomes("next")["value"] == "not_applicable"
    assert found.outcomes("odd")["runs"] == "error"
    assert "OddLoss takes no loss_function, reduction" in dict(found.errors)["torchrl/odd"]


@pytest.mark.power
def test_the_slower_targets_are_sound():
    searched = search("torchrl", SLOW_AND_SOUND)
    assert {searched.outcomes(target)["value"] for target in SLOW_AND_SOUND} == {"pass"}
    assert [finding.summary for finding in searched.wrong()] == []


@pytest.mark.power
def test_the_padded_kl_is_found_on_each_of_20_seeds():
    checked = search("torchrl", ["torchrl/grpo"], seeds=range(20), cases=DEFAULT_CASES).checked
    ids = [padded_kl(each.findings).id for each in checked]
    assert ids == [ids[0]] * 20
