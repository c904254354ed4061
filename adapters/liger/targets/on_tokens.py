"""Liger's policy and preference losses and its chunked JSD, with the settings to try."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rlparity.adapters.declaring import varying
from rlparity.adapters.hardware import triton_interpreter
from rlparity.adapters.liger import claims
from rlparity.adapters.liger.drivers import head, losses
from rlparity.adapters.slopes import by_finite_differences
from rlparity.api import Claim, Domain, Option, Target, Twin
from rlparity.families import LOGITS, PAIRS, ROLLOUT_LOGP, TOKENS, Family

BASIS = "its docstring, and the paper of this loss"
NOT_COMPILED = ["torch.compile: the same code runs as it is written"]
LONGEST = 64
# It computes in float32 whatever it is given. The twin's weight has a column for each slot.
SMALL = Domain(max_rows=8, max_width=12, dtype="float32")
TINY = replace(SMALL, max_rows=2, max_width=3)  # The interpreter takes 20 ms a slot.
KINDS = ("ppo", "luspo", "cispo", "sapo", "vespo")
"""Of GRPO's loss. The first has the loss types that only aggregate differently."""
FROM_MODELS = {"poison": "all its input comes from models, which are finite in masked slots too"}
# It draws nothing, so the other fields of a case are those that stored acceptances have.
ROLLOUT = replace(ROLLOUT_LOGP, draw=lambda draw: 1.3 * draw.tensors["old_logp"].roll(1, 1))
Varied = dict[str, Sequence[Any]]


def options_of(function: Callable[..., Any], varied: Varied) -> dict[str, Option]:
    """Those that this release has, with its defaults."""
    parameters = inspect.signature(function).parameters
    return {k: varying(parameters[k].default, x) for k, x in varied.items() if k in parameters}


def _target(
    run: Any, family: Family, stand_ins: list[str], stops_a_gradient: bool = False, **fields: Any
) -> Target:
    name = "another head: a large vocabulary, and the gradient on the weight"
    fields["stand_ins"] = [head.STAND_IN] * (family is not LOGITS) + stand_ins
    twins = [Twin(name, partial(run, wide=True))]
    if not stops_a_gradient:
        twins.append(by_finite_differences(run, "logits" if family is LOGITS else "logp"))
    return Target(run=run, family=family, twins=twins, **fields)


def _of_grpo(kind: str, loss_types: Sequence[str]) -> tuple[dict[str, Any], Varied]:
    """What is fixed, and what is varied. The two kernels name their clips differently."""
    varied: Varied = {"beta": [0.0], "temperature": [0.7], "chunk_size": [3]}
    if kind == "sapo":
        varied |= {"sapo_temperature_pos": [0.5], "sapo_temperature_neg": [2.0]}
    elif kind == "vespo":
        varied |= {f"vespo_{k}_{sign}": [1.5] for k in ("k", "lambda") for sign in ("pos", "neg")}
    elif kind != "cispo":
        varied |= {f"{k}_{side}": [0.28] for k in ("eps", "epsilon") for side in ("low", "high")}
        varied["delta"] = [1.5]
    if kind != "ppo":
        return {"loss_type": kind}, varied
    return {"max_completion_length": LONGEST}, varied | {
        "loss_type": [name for name in loss_types if name not in KINDS],
        "importance_sampling_level": ["sequence"],
        "use_bias_correction_kl": [True],
        "use_ref_model": [False],
    }


def grpo(kernel: str, kind: str) -> Target:
    from liger_kernel.ops.grpo_loss import _str_to_loss_type
    from liger_kernel.transformers.grpo_loss import triton_grpo_loss

    is_triton = kernel == "triton"
    function = triton_grpo_loss if is_triton else losses.module_of("GRPO")
    fixed, varied = _of_grpo(kind, list(_str_to_loss_type))
    options = options_of(function, varied)
    of_the_call: Varied = {"vllm_is_ratio": [2.0]} if kind in ("ppo", "sapo") else {}
    of_the_call |= {"num_items_in_batch": [100]} if kind in ("ppo", "cispo", "vespo") else {}
    options |= options_of(function if is_triton else function.forward, of_the_call)
    if kind == "cispo":  # It is the cap itself, so its default would cap every ratio below 1.
        options["eps_high" if is_triton else "epsilon_high"] = Option(5.0, [1.2])
    if kind == "luspo":  # Its paper has one ratio a row, and its default one a token.
        options["importance_sampling_level"] = Option("sequence", ["token"])
    family = TOKENS.having(replace(TOKENS.by_name["logp"], poison=False))  # It comes from a model.
    which = "a clipped ratio" if kind == "ppo" else f'loss_type="{kind}"'
    return _target(
        partial(losses.triton_grpo if is_triton else losses.chunked_grpo, fixed=fixed),
        family.having(ROLLOUT) if "vllm_is_ratio" in options else family,
        triton_interpreter.stand_ins() if is_triton else NOT_COMPILED,
        claims={"loss": Claim(partial(claims.grpo, fixed), BASIS)},
        options=options,
        domain=replace(TINY if is_triton else SMALL, row_advantages=True),
        stops_a_gradient=kind in ("cispo", "vespo"),
        slow=is_triton,
        requires={} if kind == "ppo" else fixed,
        description=f"{function.__name__} with {which}",
        location=function,
        covers=[function.__name__],
    )


def _chunked(
    name: str,
    run: Any,
    formula: Any,
    varied: Varied,
    family: Family = PAIRS,
    instead: Mapping[str, Option] | None = None,
) -> Target:
    module = losses.module_of(name)
    options = options_of(module, {"beta": [0.5], "chunk_size": [3], **varied})
    return _target(
        run,
        family,
        NOT_COMPILED,
        claims={"loss": Claim(formula, BASIS)},
        options=options | {k: x for k, x in (instead or {}).items() if k in options},
        domain=replace(SMALL, pairs=family is PAIRS),
        exempt=FROM_MODELS,
        description=module.__name__,
        location=module,
        covers=[module.__name__],
    )


def on_pairs(name: str) -> Target:
    varied: Varied = {"compute_nll_loss": [False, True], "alpha": [0.5], "label_smoothing": [0.1]}
    instead = {}
    if name == "DPO":
        source = inspect.getsource(losses.module_of(name))
        names = [each for each in claims.DPO_LOSSES if f'"{each}"' in source]
        varied |= {
            "loss_type": names,
            "discopop_tau": [0.5],
            "use_ref_model": [False],
            "average_log_prob": [True],
        }
        instead["label_smoothing"] = Option(0.1)  # `exo_pair` refuses its default, 0.
    else:
        varied |= {"average_log_prob": [False, True], "gamma": [0.2]}
    formula = {"DPO": claims.dpo, "CPO": claims.cpo, "SimPO": claims.simpo, "ORPO": claims.orpo}
    return _chunked(
        name, partial(losses.on_pairs, name=name), formula[name], varied, PAIRS, instead
    )


def kto() -> Target:
    with_a_reference = {"use_ref_model": Option(True, [False])}  # As in its paper.
    varied: Varied = {"use_ref_model": [], "average_log_prob": [True]}
    return _chunked("KTO", losses.kto, claims.kto, varied, TOKENS, with_a_reference)


def distilled(name: str) -> Target:
    varied: Varied = {
        "beta": [0.0, 0.2, 1.0],
        "temperature": [2.0],
        "weight_hard_loss": [0.0],
        "weight_soft_loss": [1.0],
    }
    formula = claims.jsd if name == "JSD" else claims.cosine
    return _chunked(name, partial(losses.distilled, name=name), formula, varied, LOGITS)
