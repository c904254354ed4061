"""Which trainings a command, a script or a file comes to."""

import shlex
from pathlib import Path

import pytest

from rlparity.host.errors import UsageError
from rlparity.host.launch.finding import trainings_of_command, trainings_of_file
from rlparity.host.project.project import load_project

VERL = "-m verl.trainer.main_ppo a=1"
HYDRA = "import hydra, verl\nfrom verl import x\n@hydra.main(config_path='c')\ndef main(c): ...\n"


@pytest.mark.parametrize(
    ("command", "upstream", "arguments"),
    [
        (f"python3 -u {VERL}", "verl", "a=1"),
        (f"A=1 nohup /opt/env/bin/python3.11 {VERL}", "verl", "a=1"),
        (f"ray job submit --no-wait --runtime-env=e.yaml -- python3 {VERL}", "verl", "a=1"),
        (f"ray job submit -- 'python3 {VERL}'", "verl", "a=1"),
        (f"srun -N 2 --job-name rl bash -lc 'cd /x && python {VERL}'", "verl", "a=1"),
        (f"uv run --with trl --python python3.12 python {VERL}", "verl", "a=1"),
        ("torchrun --nproc_per_node 8 -m verl.trainer.sft_trainer a=1", "verl", "a=1"),
        ("python verl/trainer/main_ppo.py a=1", "verl", "a=1"),
        ("python -m recipe.x.main actor_rollout_ref.a=1", "verl", "actor_rollout_ref.a=1"),
        ("accelerate launch --config_file z.yaml trl/scripts/grpo.py --beta 1", "trl", "--beta 1"),
        ("python -m torch.distributed.run --nnodes 1 -m trl.scripts.dpo --a", "trl", "--a"),
        ("trl grpo --config c.yaml", "trl", "grpo --config c.yaml"),
        ("deepspeed --module openrlhf.cli.train_sft --a 1", "openrlhf", "--a 1"),
        ("uv run rl @ c.toml --a 1", "prime-rl", "@ c.toml --a 1"),
        ("trinity run --config c.yaml", "trinity", "run --config c.yaml"),
    ],
)
def test_a_trainer_is_found_behind_its_launchers(write, command, upstream, arguments):
    (found,) = trainings_of_command(shlex.split(command))
    assert (found.spec.name, found.launch.arguments) == (upstream, arguments.split())


def test_a_launchers_options_and_variables_come_along(write):
    command = "A=1 accelerate launch --num_processes=7 --config_file z.yaml -m trl.scripts.grpo"
    launch = trainings_of_command(command.split())[0].launch
    assert launch.variables == {"A": "1"}
    assert launch.options.items() >= {"num_processes": "7", "config_file": "z.yaml"}.items()


def test_a_recipe_is_known_by_its_source_which_is_not_run(write):
    write("train.py", HYDRA + "raise SystemExit")
    (found,) = trainings_of_command(["python", "train.py"])
    assert (found.spec.name, found.launch.is_recipe) == ("verl", True)
    assert found.launch.source == str(Path("train.py").absolute())


def test_an_unknown_value_says_which_variable_it_hangs_on(write):
    script = write("run.sh", f"GPUS=$(nvidia-smi -L)\npython {VERL} n=$GPUS m=$NOT_SET_ANYWHERE")
    launch = trainings_of_file(script, [])[0].launch
    assert launch.unknown == {
        1: "$GPUS, which comes from `nvidia-smi -L` at run.sh:1",
        2: "$NOT_SET_ANYWHERE, which is not set",
    }


def test_each_training_of_a_script_is_found_once(write):
    script = write("run.sh", f"for n in 1 2 2; do python {VERL} n=$n; done")
    assert [each.launch.arguments[1] for each in trainings_of_file(script, [])] == ["n=1", "n=2"]


@pytest.mark.parametrize(
    ("name", "text", "upstream"),
    [
        ("a.yaml", "actor_rollout_ref:\n  actor: {}", "verl"),
        ("a.YML", "# ours\r\nalgorithm:\r\n  gamma: 1\r\n  adv_estimator: grpo", "verl"),
        ("a.yaml", "algorithm:\n  algorithm_type: grpo\ntrainer: {}", "trinity"),
        ("a.yaml", "\ufeffmodel_name_or_path: m", "trl"),
        ("a.toml", "[trainer.loss]", "prime-rl"),
    ],
)
def test_a_config_file_tells_its_framework(write, name, text, upstream):
    assert trainings_of_file(write(name, text), [])[0].spec.name == upstream


@pytest.mark.parametrize(
    ("name", "text", "arguments", "message"),
    [
        ("a.yaml", "services: {}", [], "Name its framework with --upstream"),
        ("a.sh", f"echo python {VERL}; pkill -f main_ppo", [], "no training .* would run pkill"),
        ("a.sh", f"exit 2\npython {VERL}", [], "It ends at a.sh:1"),
        ("a.sh", f"python {VERL}", ["b=1"], "does not read its arguments"),
        ("a.sh", f"python {VERL} $(x).b=1", [], "an argument's name hangs on `x`"),
        ("a.sh", f"for n in {{1..40}}; do python {VERL} n=$n; done", [], "more than 32 trainings"),
    ],
)
def test_a_file_with_no_training_to_read_says_why(write, name, text, arguments, message):
    with pytest.raises(UsageError, match=message):
        trainings_of_file(write(name, text), arguments)


def test_init_makes_profiles_of_the_scripts_and_of_the_recipes_that_no_script_names(cli, write):
    write("scripts/train.sh", f"rm -rf out\npython {VERL}")
    write("scripts/grpo.sh", "trl grpo --config recipes/named.yaml")
    write("scripts/install.sh", "pip install verl")
    write("verl/examples/theirs.sh", f"python {VERL}")
    for name in ("named", "alone"):
        write(f"recipes/{name}.yaml", "num_generations: 4")
    done = cli("init")
    assert (done.code, "Next: rlparity preflight" in done.out) == (0, True)
    assert {name: each.runs for name, each in load_project().config.profile.items()} == {
        "verl": ["scripts/train.sh"],
        "trl": ["scripts/grpo.sh", "recipes/alone.yaml"],
    }
