import pytest
from live import run_check

from rlparity.host.errors import UsageError
from rlparity.host.project.project import load_project
from rlparity.model.targets import TargetInfo


def target(target_id, **defaults):
    upstream = target_id.partition("/")[0]
    return TargetInfo(id=target_id, upstream=upstream, version="1", defaults=defaults)


VANILLA = target("verl/policy/vanilla", clip_ratio_high=0.2, loss_agg_mode="token-mean")
GSPO = target("verl/policy/gspo", clip_ratio_high=0.2, loss_agg_mode="token-mean")
KL = target("verl/kl/loss", kl_loss_coef=0.001)
GAE, GRPO = target("verl/advantage/gae"), target("verl/advantage/grpo")
VALUE = target("verl/value")
VERL = [VANILLA, GSPO, KL, GAE, GRPO, VALUE]


def reached(targets=VERL):
    project = load_project()
    project.require_fit(targets)
    return {each.id: project.profile_for(each) for each in targets if project.reaches(each)}


def test_a_profile_names_targets_and_settings(write):
    write(
        "rlparity.toml",
        '[profile.verl]\ntargets = ["verl/policy/*"]\nsettings.clip_ratio_high = 0.28',
    )
    assert reached() == {VANILLA.id: {"clip_ratio_high": 0.28}, GSPO.id: {"clip_ratio_high": 0.28}}
    assert load_project().reaches(target("torchrl/grpo")) is None


def test_a_verl_yaml_with_includes_interpolation_and_overrides(write):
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
        GSPO.id: {"clip_ratio_high": 4e-4},
        KL.id: {"kl_loss_coef": 0.01},
        GRPO.id: {},
    }


def test_what_a_verl_yaml_leaves_out_is_verls_default(write):
    write("train.yaml", "trainer: {nnodes: 2}")
    write("pyproject.toml", '[tool.rlparity.profile.verl]\nconfig = "train.yaml"')
    assert reached() == {VANILLA.id: {}, GAE.id: {}, VALUE.id: {}}


def test_a_prime_rl_toml(write):
    write(
        "rl.toml", '[trainer.loss]\ntype = "ipo"\nkl_tau = 0.01\n[orchestrator.algo]\ntype = "rae"'
    )
    write("rlparity.toml", '[profile.prime-rl]\nconfig = "rl.toml"')
    names = ["loss/default", "loss/ipo", "advantage/grpo", "advantage/rae"]
    targets = [target(f"prime-rl/{name}", kl_tau=0.001) for name in names]
    assert reached(targets) == {"prime-rl/loss/ipo": {"kl_tau": 0.01}, "prime-rl/advantage/rae": {}}


@pytest.mark.parametrize(
    ("profile", "yaml", "message"),
    [
        ('targets = ["verl/policy/vanila"]', "", "Did you mean 'verl/policy/vanilla'"),
        ("settings.clip_ratio_hi = 0.3", "", "Did you mean 'clip_ratio_high'"),
        ('overrides = ["algorithm.adv_estimator=grop"]', "", "Did you mean 'verl/advantage/grpo'"),
        ('overrides = ["algorithm.adv_estimator grpo"]', "", "not of the form key=value"),
        ('config = "absent.yaml"', "", "absent.yaml: No such file"),
        ('config = "t.yaml"', "trainer:\n  a: 1\n b: 2", "t.yaml:3: not valid YAML"),
        ('config = "t.yaml"', "- trainer", "expected a YAML mapping"),
        ('config = "t.yaml"', "services: {}", "not a training config of verl"),
        ('config = "t.yaml"', "defaults: [t]", "include one another"),
        (
            'config = "t.yaml"',
            "algorithm:\n  adv_estimator: ${gone}",
            "algorithm.adv_estimator: .*gone",
        ),
    ],
)
def test_a_profile_that_does_not_fit_is_refused(write, profile, yaml, message):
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


@pytest.mark.live
def test_a_setting_in_the_teams_yaml_brings_a_real_fault_of_verl_into_the_profile(write):
    config = write("rlparity.toml", '[profile.verl]\nconfig = "train.yaml"')
    write("train.yaml", "actor_rollout_ref: {actor: {loss_agg_mode: seq-mean-token-sum-norm}}")
    run = run_check("verl", "-k", "verl/policy/vanilla", "--cases", 0, cwd=config.parent)
    assert run.failing_findings()
    assert {each.settings["loss_agg_mode"] for each in run.failing_findings()} == {
        "seq-mean-token-sum-norm"
    }
