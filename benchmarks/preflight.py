"""One `preflight` for each framework, and one that has a fault to explain: warm, two jobs."""

import tempfile
import time
from pathlib import Path

from live import run_cli, source_arguments, source_of

from rlparity.host.upstreams.environments import resolve
from rlparity.host.upstreams.spec import find_upstream

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "dr_grpo.sh"
VERL = """python3 -m verl.trainer.main_ppo algorithm.adv_estimator=grpo
    actor_rollout_ref.rollout.n=8 actor_rollout_ref.actor.use_dynamic_bsz=True"""
OPENRLHF = """python3 -m openrlhf.cli.train_ppo_ray --algo.advantage.estimator reinforce_baseline
    --rollout.n_samples_per_prompt 8"""
FILES = {
    "trinity.yaml": "algorithm:\n  algorithm_type: grpo\n  repeat_times: 8\n",
    "rl.toml": "[trainer]\n[orchestrator]\ngroup_size = 8\nbatch_size = 128\n",
}
RUNS = {
    "openrlhf": ("openrlhf", ["--", *OPENRLHF.split()]),
    "trl": ("trl", ["--", "trl", "grpo", "--num_generations", "8"]),
    "prime-rl": ("prime-rl", ["rl.toml"]),
    "trinity": ("trinity", ["trinity.yaml"]),
    "verl": ("verl", ["--", *VERL.split()]),
    "verl, examples/dr_grpo.sh": ("verl", [str(EXAMPLE)]),
}


def measure(small: bool = False) -> dict[str, object]:
    figures: dict[str, object] = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, text in FILES.items():
            Path(folder, name).write_text(text)
        for label, (name, words) in list(RUNS.items())[: 1 if small else None]:
            spec = find_upstream(name)
            if spec.from_git and source_of(name) is None:
                continue
            resolve(spec, spec.pin, source_of(name))
            common = ["--seed=0", "--jobs=2", f"--upstream={name}=={spec.pin}", *source_arguments()]
            started = time.monotonic()
            done = run_cli("preflight", *common, *words, cwd=folder)
            if done.returncode > 1:
                raise RuntimeError(f"{label}: {done.stdout}{done.stderr}")
            figures[f"{label}: seconds"] = time.monotonic() - started
            figures[f"{label}: exit code"] = done.returncode
    return figures
