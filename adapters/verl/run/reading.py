"""Which targets a verl config reaches, and with what."""

import json
import os
import re
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from rlparity.adapters.hardware import quick_omegaconf
from rlparity.adapters.hardware.verl_sizes import SEQUENCE_PARALLEL
from rlparity.adapters.verl.claims.terms import DISTILLED
from rlparity.adapters.verl.run.composing import config_of, is_validated, shipped
from rlparity.adapters.verl.run.validating import (
    filled_in,
    needs_critic,
    require_registered,
    validate,
)
from rlparity.adapters.verl.step.config import (
    ACTOR,
    ACTOR_SECTIONS,
    CORRECTION,
    CRITIC_SECTIONS,
    POLICY,
    ROLLOUT,
    WORKERS,
)
from rlparity.adapters.verl.step.supervised import ON_AN_ENGINE, TRAINERS
from rlparity.adapters.verl.step.trainers import ENGINE_BY_CHOICE, ENGINE_CHOSEN
from rlparity.api import Release
from rlparity.configs import (
    Launch,
    Refused,
    Resolved,
    RunReader,
    RunShape,
    Setting,
    TargetUse,
    as_the_framework,
    differing,
)

OF_THE_LOSS = (
    r"algorithm(\..*)?|distillation\.(enabled|distillation_loss\..*)"
    r"|critic\.(enable|cliprange_value|loss_agg_mode|loss_scale_factor)"
    rf"|{ACTOR}\.(policy_loss\..*|(use_)?(clip_ratio|kl_loss|loss_|tau_|tis_|entropy_coeff)\w*)"
)
OF_THE_LAYOUT = (
    rf"model_engine|{ROLLOUT}\.(n|temperature)"
    r"|trainer\.(balance_batch|use_legacy_worker_impl|use_v1|v1\.trainer_mode)"
    rf"|({ACTOR}|critic)\.(strategy|use_dynamic_bsz|use_prefix_grouper|(\w+\.)?{SEQUENCE_PARALLEL})"
    rf"|({POLICY}|critic)\.model\.(use_(remove_padding|fused_kernels|liger)|lora_rank"
    r"|lora\.rank|lora_adapter_path|enable_gradient_checkpointing)"
)
SECTIONS = {
    **dict.fromkeys(("step", "step/engine", "step/distillation"), ACTOR_SECTIONS),
    **dict.fromkeys(("step/critic", "step/engine/critic"), CRITIC_SECTIONS),
    **dict.fromkeys(("head/torch", "head/triton"), (ROLLOUT,)),
    "value": ("critic", ACTOR),
    "distillation": ("distillation.distillation_loss", "distillation", ACTOR),
}
OF_A_FUNCTION = (f"{ACTOR}.policy_loss", ACTOR, CORRECTION, "algorithm.kl_ctrl", "algorithm")
HEAD = f"{POLICY}.model.fused_kernel_options.impl_backend"
IN_THE_LEGACY_WORKERS = ("policy/", "kl/loss", "entropy", "value")
"""The function targets that run through them in 0.7."""
ON_A_CPU = ("fsdp", "fsdp2")
UNRESOLVED = "<unresolved>"


def reader(release: Release) -> RunReader:
    return RunReader(
        read=partial(read, release),
        keys_of=keys_of,
        spell=lambda key, value: [f"{key}={'null' if value is None else value}"],
        of_the_loss=OF_THE_LOSS,
        of_the_layout=OF_THE_LAYOUT,
    )


def keys_of(target: str, name: str) -> list[str]:
    sections = SECTIONS.get(target.removeprefix("verl/"), OF_A_FUNCTION)
    return [*(f"{each}.{name}" for each in sections), name]


def _bears(key: str) -> bool:
    return bool(re.fullmatch(f"{OF_THE_LOSS}|{OF_THE_LAYOUT}", key))


def _values(node: Any, prefix: str = "") -> Iterator[tuple[str, Setting]]:
    """An interpolation that fails matters only if its key does."""
    from omegaconf import DictConfig, OmegaConf
    from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

    for name in node:
        if "." in str(name):
            # To OmegaConf it is one name, and no path.
            yield from [(f"{prefix}'{name}'", None)] * _bears(f"{prefix}{name}")
            continue
        try:
            value = node[name]
            if isinstance(value, DictConfig):
                yield from _values(value, f"{prefix}{name}.")
                continue
            is_list = OmegaConf.is_list(value)
            value = json.dumps(OmegaConf.to_container(value, resolve=True)) if is_list else value
        except MissingMandatoryValue:
            value = "???"
        except OmegaConfBaseException as error:
            if _bears(f"{prefix}{name}"):
                raise Refused(f"{prefix}{name}: {str(error).splitlines()[0]}") from None
            value = UNRESOLVED
        yield f"{prefix}{name}", value


@cache
def _defaults(name: str = "ppo_trainer", *overrides: str) -> dict[str, Setting]:
    quick_omegaconf.install()
    return dict(_values(shipped(name, overrides)))


def read(release: Release, launch: Launch) -> Resolved:
    os.environ.update({k: v for k, v in launch.variables.items() if not k.startswith("HF_")})
    usual = _defaults()
    config, keys = config_of(launch)
    values = dict(_values(config))
    dotted = [key for key in values if key.endswith("'")]
    values = {key: value for key, value in values.items() if key not in dotted}
    if "actor_rollout_ref" not in config:
        return _supervised(release, launch, values)
    if "algorithm.adv_estimator" not in values:
        raise Refused(f"the config of {launch.entry} has no estimator, so no target fits it")
    strategy = values.get(f"{ACTOR}.strategy")
    defaults = usual if strategy in ON_A_CPU else _defaults_of(str(strategy)) | usual
    extra = [key for key in values if not _is_known(key, defaults)]
    classes = {key: value for key, value in defaults.items() if key.endswith("._target_")}
    foreign = {k: v for k, v in classes.items() if not str(values.get(k, v)).startswith("verl.")}
    unresolved = {key: defaults.get(key) for key, value in values.items() if value == UNRESOLVED}
    of_a_recipe = dict.fromkeys(extra) | foreign if launch.is_recipe or foreign else {}
    changed = [key for key in differing(values, defaults) if not key.endswith("._target_")]
    if is_validated(launch):
        sizes = filled_in(config, changed) if launch.partial else {}
        validate(config, unresolved | sizes, of_a_recipe)
    with as_the_framework():
        require_registered(config)
    run = _Run(release, values, needs_critic(config))
    is_main = launch.is_recipe or re.search(r"(main_ppo|^None)$", str(launch.entry))
    remarks = [f"{launch.entry}: the trainer of main_ppo ran instead"] * (not is_main)
    remarks += [f"{key}: verl passes over a name with dots in a file. Nest it" for key in dotted]
    if launch.is_recipe and not launch.source:
        remarks.append("the recipe's own config files, which are not here: verl's defaults ran")
    if values.get("distillation.enabled") and not release.at_least(0, 9):
        remarks.append("distillation in the whole step, which needs a teacher: it ran without")
    if strategy not in ON_A_CPU:
        remarks.append(f"the {strategy} engine, which needs GPUs: FSDP ran in its place")
    return Resolved(
        values=values,
        given={*keys, *(key for key in changed if not _is_derived(config, key))},
        changed=[key for key in changed if run.has_critic or not key.startswith("critic.")],
        uses=list(run.uses()),
        shape=run.shape(),
        understood=run.in_words(),
        accounted=[key for key in values if re.fullmatch(_CHOOSING, key)]
        + [f"trainer.{WORKERS}"] * run.chooses_the_engine,
        extra=[key for key in extra if not key.endswith("._target_")],
        idle=run.idle(),
        not_checked=remarks,
        suited={"loss_scale_factor": values["data.max_response_length"]},
    )


_CHOOSING = (
    rf"model_engine|critic\.enable|distillation\.enabled|{ROLLOUT}\.n|.*\.strategy"
    rf"|.*\.{SEQUENCE_PARALLEL}|algorithm\.gdpo_reward_keys"
)


def _is_derived(config: Any, key: str) -> bool:
    from omegaconf import OmegaConf

    section, _, name = key.rpartition(".")
    return bool(OmegaConf.is_interpolation(OmegaConf.select(config, section), name))


def _defaults_of(engine: str) -> dict[str, Setting]:
    from hydra.errors import HydraException

    for asked in ("ppo_trainer", f"model_engine={engine}"), (f"ppo_{engine}_trainer",):
        try:
            if (found := _defaults(*asked)).get(f"{ACTOR}.strategy") == engine:
                return found
        except (Refused, HydraException):
            continue
    return {}


def _is_known(key: str, defaults: dict[str, Setting]) -> bool:
    """Some sections take any key: those that verl leaves empty, and its keyword arguments."""
    from verl.trainer.config import AlgoConfig

    is_open = re.search(r"kwargs\b|override_\w*config\b|^ray_|teacher_models|^hydra\.", key)
    is_a_field = key.removeprefix("algorithm.") in AlgoConfig.__dataclass_fields__
    sections = (key.rsplit(".", depth)[0] for depth in range(key.count(".") + 1))
    return bool(is_open or is_a_field) or any(each in defaults for each in sections)


def _supervised(release: Release, launch: Launch, values: dict[str, Setting]) -> Resolved:
    if "sft" not in str(launch.entry):
        raise Refused(
            f"the config of {launch.entry} has no actor_rollout_ref, so no target fits it"
        )
    usual, remarks = release.pick(TRAINERS), []
    era = ON_AN_ENGINE if launch.entry == ON_AN_ENGINE.module else usual
    if launch.entry != era.module:
        remarks.append(f"{launch.entry}: {era.trainer} ran instead")
    instead: dict[str, Setting] = {}
    if (strategy := values.get(era.keys["strategy"], ON_A_CPU[0])) not in ON_A_CPU:
        remarks.append(f"the {strategy} engine, which needs GPUs: FSDP ran in its place")
        instead["strategy"] = ON_A_CPU[0]
    return Resolved(
        values=values,
        given=(),
        changed=(),
        uses=[
            TargetUse(
                "verl/step/sft" if era is usual else "verl/step/engine/sft", instead, era.keys
            ),
            *[TargetUse("verl/sft")] * usual.has_engine,
        ],
        shape=RunShape(),
        understood={"estimator": "none: supervised fine-tuning"},
        not_checked=remarks,
    )


class _Run:
    def __init__(self, release: Release, values: dict[str, Setting], has_critic: bool) -> None:
        self.release, self.values, self.has_critic = release, values, has_critic
        self.has_rollout_logp = values.get(f"{ROLLOUT}.calculate_log_probs")
        has_both = release.pick(ENGINE_BY_CHOICE) is not None
        self.chooses_the_engine = has_both and self[WORKERS] == ENGINE_CHOSEN[WORKERS]

    def __getitem__(self, name: str) -> Any:
        return next((self.values[k] for k in keys_of("verl/step", name) if k in self.values), None)

    def idle(self) -> list[str]:
        """Without the rollout's log-probs, the trainer passes over the correction."""
        chosen = [f"{CORRECTION}.{name}" for name in ("rollout_is", "rollout_rs") if self[name]]
        return [] if self.has_rollout_logp or self["bypass_mode"] else chosen

    def _sequence_parallel(self, model: str) -> int:
        pattern = rf"{model}\.(\w+\.)?{SEQUENCE_PARALLEL}"
        sizes = (v for k, v in self.values.items() if re.fullmatch(pattern, k))
        return max((each for each in sizes if isinstance(each, int)), default=1)

    def _step(self, target: str, model: str) -> TargetUse:
        instead: dict[str, Setting] = {SEQUENCE_PARALLEL: min(self._sequence_parallel(model), 2)}
        instead |= {key.rpartition(".")[2]: None for key in self.idle()}
        return TargetUse(
            target, instead, {} if self["strategy"] in ON_A_CPU else {"strategy": None}
        )

    def uses(self) -> Iterator[TargetUse]:
        distils = self.values.get("distillation.enabled") and self.release.at_least(0, 9)
        step = "verl/step/engine" if self.chooses_the_engine else "verl/step"
        yield self._step(step + "/distillation" * bool(distils), ACTOR)
        if self.has_critic:
            yield self._step(f"{step}/critic", "critic")
        for name in (*["value"] * self.has_critic, *self._terms()):
            if self.chooses_the_engine and name.startswith(IN_THE_LEGACY_WORKERS):
                continue
            # Its target has two rewards.
            has_two = len(json.loads(self["gdpo_reward_weights"] or "[]")) == 2
            yield TargetUse(
                f"verl/{name}".lower(), keys={} if has_two else {"gdpo_reward_weights": None}
            )

    def _terms(self) -> Iterator[str]:
        in_the_actor = self.release.at_least(0, 7)
        bypassing = "bypass_mode" if in_the_actor else "rollout_correction"
        yield f"policy/{bypassing if self['bypass_mode'] else self['loss_mode']}"
        yield f"advantage/{self['adv_estimator']}"
        yield from ["kl/loss" if in_the_actor else "kl/estimate"] * bool(self["use_kl_loss"])
        yield from ["kl/reward"] * bool(self["use_kl_in_reward"])
        yield from ["entropy" if in_the_actor else "entropy/logits"] * bool(self["entropy_coeff"])
        yield from ["distillation"] * self._distils_directly()
        if self["use_fused_kernels"]:
            yield f"head/{self.values.get(HEAD, 'torch')}"
        if self.idle():
            return
        if self["rollout_is"] and not self["bypass_mode"]:
            yield "rollout_correction/weights"
        if rejection := self["rollout_rs"]:
            by_divergence = re.search("k[23]$", rejection)
            if "," not in rejection:
                yield f"rollout_correction/{'divergence' if by_divergence else 'ratio'}_rejection"

    def _distils_directly(self) -> bool:
        """Its target has the sampled estimates that are backpropagated."""
        mode, as_a_reward = (
            self.values.get(f"distillation.distillation_loss.{name}")
            for name in ("loss_mode", "use_policy_gradient")
        )
        return (
            bool(self.values.get("distillation.enabled")) and mode in DISTILLED and not as_a_reward
        )

    def shape(self) -> RunShape:
        values: dict[str, Any] = self.values
        once = (
            self["ppo_epochs"] == 1
            and self["ppo_mini_batch_size"] == values["data.train_batch_size"]
        )
        waits = (
            values.get("trainer.v1.trainer_mode", "sync") == "sync"
            and "async_training.staleness_threshold" not in values
        )
        return RunShape(
            group=self["n"],
            equal_micro_batches=not self["use_dynamic_bsz"],
            ranks=values["trainer.n_gpus_per_node"] * values["trainer.nnodes"],
            response=values["data.max_response_length"],
            on_policy=once and waits and not (self["bypass_mode"] or self.has_critic),
        )

    def in_words(self) -> dict[str, str]:
        terms = [f"{self['kl_loss_coef']} · {self['kl_loss_type']} in the loss"] * bool(
            self["use_kl_loss"]
        )
        terms += [f"{self['kl_coef']} · {self['kl_penalty']} in the reward"] * bool(
            self["use_kl_in_reward"]
        )
        unscaled = "grpo" in self["adv_estimator"] and not self["norm_adv_by_std_in_grpo"]
        scale, together = self["loss_scale_factor"], self._sequence_parallel(ACTOR)
        splitting = [
            f"{self['strategy']} on {self.shape().ranks} GPUs",
            "dynamic micro-batches" if self["use_dynamic_bsz"] else "micro-batches of fixed size",
            "packed" if self["use_remove_padding"] else "padded",
            *[f"sequences cut {together} ways"] * (together > 1),
        ]
        return {
            "estimator": self["adv_estimator"] + ", not divided by the std" * unscaled,
            "aggregation": self["loss_agg_mode"] + f", loss_scale_factor {scale}" * bool(scale),
            "KL term": ", and ".join(terms) or "none",
            "splitting": ", ".join(splitting),
        }
