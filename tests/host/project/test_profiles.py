from functools import cache
from pathlib import Path

import pytest
from doc_examples import write_files
from live import environment_of, run_check

from rlparity.host.errors import UsageError
from rlparity.host.project.project import load_project
from rlparity.host.workers.process import Worker
from rlparity.model.requests import ListTargets
from rlparity.model.targets import TargetInfo


@pytest.fixture(scope="module")
def reached():
    """By target, the settings that are not its defaults."""
    workers = []

    @cache
    def opened(name):
        workers.append(Worker(environment_of(name)))
        return workers[-1], workers[-1].ask(ListTargets()).targets

    def reached(name="verl"):
        project = load_project()
        worker, targets = opened(name)
        project.read_profile(worker, targets)
        return {
            each.id.removeprefix(f"{name}/"): {
                k: v for k, v in own.items() if each.defaults[k] != v
            }
            for each in targets
            if not each.is_step
            for own in project.profiles_for(each)
        }

    yield reached
    for each in workers:
        each.close()


@pytest.mark.live
def test_a_profile_names_targets_and_settings(write, reached):
    write(
        "rlparity.toml",
        '[profile.verl]\ntargets = ["verl/policy/*spo"]\nsettings.clip_ratio_high = 0.28',
    )
    assert reached() == {f"policy/{name}": {"clip_ratio_high": 0.28} for name in ("gspo", "cispo")}
    other = TargetInfo(id="torchrl/grpo", upstream="torchrl", version="1")
    assert load_project().reaches(other) is None


@pytest.mark.live
def test_a_verl_yaml_with_includes_interpolation_and_overrides(write, reached):
    write("conf/base.yaml", "algorithm: {adv_estimator: grpo}\nactor_rollout_ref.x: 1")
    write("conf/actor/ours.yaml", "use_kl_loss: True\nkl_loss_coef: 1e-2\nloss_agg_mode: token-sum")
    write(
        "conf/train.yaml",
        "defaults: [ppo_trainer, base, {actor@actor_rollout_ref.actor: ours}, _self_]\r\n"
        "clip: 0.3\r\nunused: ${nowhere}\r\n"
        "actor_rollout_ref:\r\n  actor:\r\n    clip_ratio_high: ${clip}\r\n",
    )
    write(
        "rlparity.toml",
        '[profile.verl]\nconfig = "conf/train.yaml"\noverrides = ["clip=4e-4", '
        '"+actor_rollout_ref.actor.policy_loss.loss_mode=gspo", '
        '"~actor_rollout_ref.actor.loss_agg_mode"]',
    )
    assert reached() == {
        "policy/gspo": {"clip_ratio_high": 4e-4},
        "kl/loss": {"kl_loss_coef": 0.01},
        "advantage/grpo": {},
    }


@pytest.mark.live
def test_what_a_verl_yaml_leaves_out_is_verls_default(write, reached):
    write("train.yaml", "trainer: {nnodes: 2}")
    write("pyproject.toml", '[tool.rlparity.profile.verl]\nconfig = "train.yaml"')
    assert reached() == {"policy/vanilla": {}, "advantage/gae": {}, "value": {}}


@pytest.mark.live
def test_the_config_pages_profile(write, reached):
    write_files("docs/reference/config.md", Path())
    assert reached() == {
        "policy/gspo": {"loss_agg_mode": "seq-mean-token-mean", "clip_ratio_high": 0.28},
        "advantage/grpo": {},
    }


@pytest.mark.live
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            '[trainer.loss]\ntype = "ipo"\nkl_tau = 0.01\n[orchestrator.algo]\ntype = "rae"',
            {"loss/ipo": {"kl_tau": 0.01}, "advantage/rae": {}},
        ),
        ("[loss]\nkl_tau = 0.01", {"loss/default": {"kl_tau": 0.01}, "advantage/grpo": {}}),
        ('[algo]\ntype = "max_rl"', {"loss/default": {}, "advantage/max_rl": {}}),
    ],
)
def test_a_prime_rl_toml_of_the_whole_run_or_of_one_part(write, reached, text, expected):
    write("rl.toml", text)
    write("rlparity.toml", '[profile.prime-rl]\nconfig = "rl.toml"')
    assert reached("prime-rl") == expected


@pytest.mark.live
@pytest.mark.parametrize(
    ("profile", "yaml", "message"),
    [
        ('targets = ["verl/policy/vanila"]', "", "Did you mean 'verl/policy/vanilla'"),
        ("settings.clip_ratio_hi = 0.3", "", "Did you mean 'clip_ratio_high'"),
        ('overrides = ["algorithm.adv_estimator=grop"]', "", "Unknown advantage estimator.*grop"),
        ('overrides = ["algorithm.adv_estimater=grpo"]', "", "Could not override"),
        ('overrides = ["algorithm.adv_estimator grpo"]', "", "not of the form key=value"),
        ('config = "absent.yaml"', "", "absent.yaml: No such file"),
        ('config = "t.yaml"', "trainer:\n  a: 1\n b: 2", '"t.yaml", line 3'),
        ('config = "t.yaml"', "- trainer", "expected a YAML mapping"),
        ('config = "t.yaml"', "services: {}", "none of the keys of a training config"),
        ('config = "t.yaml"', "defaults: [t]", "recursion"),
        (
            'config = "t.yaml"',
            "algorithm:\n  adv_estimator: ${gone}",
            "algorithm.adv_estimator: .*gone",
        ),
    ],
)
def test_a_profile_that_does_not_fit_is_refused(write, reached, profile, yaml, message):
    write("t.yaml", yaml)
    write("rlparity.toml", f"[profile.verl]\n{profile}")
    with pytest.raises(UsageError, match=message):
        reached()


def test_only_what_the_profile_reaches_decides_the_exit_code(cli, write, toy):
    write("rlparity.toml", 'check = ["toy"]\ncases = 0\n[profile.toy]\ntargets = ["toy/first"]')
    quiet = cli("check", "--jobs", 1)
    assert (quiet.code, "padded size" in quiet.out) == (0, True)
    write("rlparity.toml", 'check = ["toy"]\ncases = 0\n[profile.toy]\nsettings.mode = "slots"')
    assert cli("check", "--jobs", 1, "-k", "first").code == 1


@pytest.mark.history
def test_a_setting_in_the_teams_yaml_brings_a_real_fault_of_verl_into_the_profile(write):
    config = write("rlparity.toml", '[profile.verl]\nconfig = "train.yaml"')
    write("train.yaml", "actor_rollout_ref: {actor: {loss_agg_mode: seq-mean-token-sum-norm}}")
    run = run_check("verl", "-k", "verl/policy/vanilla", "--cases", 0, cwd=config.parent)
    assert run.failing_findings()
    assert {each.settings["loss_agg_mode"] for each in run.failing_findings()} == {
        "seq-mean-token-sum-norm"
    }
