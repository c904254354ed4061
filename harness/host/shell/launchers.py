"""The program that a command comes to, behind `nohup`, `uv run`, `torchrun` and their like."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from rlparity.host.shell.marks import plain

PASS_IT_ON = (
    *("env", "nohup", "exec", "command", "time", "timeout", "stdbuf", "setsid", "nice", "sudo"),
    *("srun", "sbatch", "mpirun", "numactl", "taskset", "nsys", "docker", "singularity"),
    *("apptainer", "uv", "uvx", "poetry", "pdm", "pixi", "conda", "mamba", "micromamba", "ray"),
)
OF_RANKS = ("torchrun", "accelerate", "deepspeed")
SHELLS = ("bash", "sh", "zsh")
_NEED_A_VERB = {"ray": "submit", "accelerate": "launch", "uv": "run", "poetry": "run", "pdm": "run"}
_NEED_A_VERB |= dict.fromkeys(("pixi", "conda", "mamba", "micromamba"), "run")
_AS_MODULES = {
    "torch.distributed.run": ["torchrun"],
    "torch.distributed.launch": ["torchrun"],
    "accelerate.commands.launch": ["accelerate", "launch"],
}
_NAMES_ANOTHER_THING = r"--(with|python|extra|group|package|from|project|(job-)?name)|-[pnJ]"
_PYTHON = r"python[0-9.]*"
_FOLDER_OPTIONS = ("working_dir", "directory", "chdir")


@dataclass(frozen=True, kw_only=True)
class Started:
    """A program that a script would start. Its words may hold marks."""

    words: list[str]
    variables: dict[str, str]
    folder: str
    place: str
    script: str | None = None
    """The file that has it."""
    options: dict[str, str] = field(default_factory=dict)
    """Of the launchers before it, without dashes. "launcher" names the one that starts ranks."""
    is_module: bool = False

    @property
    def program(self) -> str:
        return os.path.basename(plain(self.words[0]))


def innermost(started: Started, programs: Collection[str]) -> Started:
    """`programs` are those that may follow a launcher, besides Python and the shells."""
    while (inner := _behind(started, programs)) is not None:
        started = inner
    return started


def _behind(started: Started, programs: Collection[str]) -> Started | None:
    name, words = started.program, started.words[1:]
    texts = [plain(each) for each in words]
    if started.is_module:
        launcher = _AS_MODULES.get(name)
        return replace(started, words=[*launcher, *words], is_module=False) if launcher else None
    if re.fullmatch(_PYTHON, name):
        return _run_by_python(started, words)
    if name not in (*PASS_IT_ON, *OF_RANKS) or (
        name == "command" and texts[:1] in (["-v"], ["-V"])
    ):
        return None
    if name in _NEED_A_VERB and _NEED_A_VERB[name] not in texts[:3]:
        return None
    known = (*PASS_IT_ON, *OF_RANKS, *SHELLS, *programs)
    for index, text in enumerate(texts):
        before = texts[index - 1] if index else ""
        takes_a_module = name in (*OF_RANKS, "uv") and {"-m", "--module"} & set(texts[:index])
        is_module = bool(takes_a_module and re.fullmatch(r"[A-Za-z_]\w*(\.\w+)*", text))
        is_module &= before in ("-m", "--module") or not before.startswith("-")
        is_program = (
            os.path.basename(text) in known
            or re.fullmatch(rf"(\S*/)?{_PYTHON}|[^=]+\.(py|sh|slurm)", text) is not None
        ) and not re.fullmatch(_NAMES_ANOTHER_THING, before)
        if is_module or is_program or before == "--":
            return _with_options(replace(started, is_module=is_module), name, words, index)
    return None


def _with_options(started: Started, name: str, words: list[str], index: int) -> Started:
    options, variables = dict(started.options), dict(started.variables)
    for word, following in zip(words[:index], [*words[1:index], ""], strict=False):
        key, equals, value = word.partition("=")
        if key.startswith("--"):
            options[plain(key[2:]).replace("-", "_")] = value if equals else following
        elif equals and key.isidentifier():
            variables[key] = value
    moved = [options.pop(each) for each in _FOLDER_OPTIONS if each in options]
    rest = words[index:]
    if name == "ray" and len(rest) == 1:  # It hands its entry point to a shell.
        rest = ["bash", "-c", *rest]
    return replace(
        started,
        words=rest,
        options=options | ({"launcher": name} if name in OF_RANKS else {}),
        variables=variables,
        folder=os.path.join(started.folder, *moved),
    )


def _run_by_python(started: Started, words: list[str]) -> Started | None:
    while words and plain(words[0]).startswith("-"):
        flag = plain(words[0])
        if flag in ("-", "-c") or not words[1:]:
            return None
        if re.fullmatch("-[a-zA-Z]*m", flag):
            return replace(started, words=words[1:], is_module=True)
        words = words[2 if flag in ("-W", "-X") else 1 :]
    return replace(started, words=words) if words else None
