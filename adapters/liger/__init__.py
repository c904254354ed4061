"""Liger: its chunked losses, and its Triton losses."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

from rlparity.adapters.declaring import arguments, in_signatures, reasons
from rlparity.adapters.liger.targets import on_logits, on_tokens
from rlparity.api import Catalogue, Release, Target

NO_DRIVER = "the adapter has no driver for it"
LEFT_OUT = reasons(
    {
        "everything is float32 here": "loss_dtype accum_dtype",
        "it only adds an output": "return_soft_hard_loss return_predicted_tokens",
        "it allows one backward pass, and a case takes several": "in_place",
        "it is fixed at 64": "max_completion_length",
        "it takes no other value": "LigerVocabParallelCrossEntropy(reduction)",
        "`exo_pair` refuses its default, so it is 0.1": "LigerFusedLinearDPOLoss(label_smoothing)",
        "it only keeps a logarithm or a quotient finite": arguments(
            "LigerKLDIVLoss LigerFusedLinearKLDivLoss LigerFusedLinearScoreCenteringLoss", "eps"
        ),
        "it matters only where ranks share the vocabulary": "label_smoothing_mode",
    }
)


def _offered(package: Path) -> list[str]:
    """From the source, since some of its modules need `transformers`."""
    files = [*package.glob("chunked_loss/*.py"), *package.glob("transformers/*.py")]
    pattern = r"(?m)^(?:class|def) (Liger\w*(?:Loss|JSD|CrossEntropy|TVD)|triton_\w+_loss)\("
    return sorted({name for each in files for name in re.findall(pattern, each.read_text("utf-8"))})


def catalogue(release: Release) -> Catalogue:
    import liger_kernel

    builders: dict[str, Callable[[], Target]] = {
        f"{kernel}/grpo/{kind}": partial(on_tokens.grpo, kernel, kind)
        for kernel in ("chunked", "triton")
        for kind in on_tokens.KINDS
    }
    package = Path(liger_kernel.__path__[0])
    if "vespo" not in (package / "transformers/grpo_loss.py").read_text("utf-8"):
        del builders["triton/grpo/vespo"]
    for name in ("DPO", "CPO", "SimPO", "ORPO"):
        builders[f"chunked/{name.lower()}"] = partial(on_tokens.on_pairs, name)
    builders["chunked/kto"] = on_tokens.kto
    for id, name in (("jsd", "JSD"), ("cosine", "CosineSimilarity")):
        builders[f"chunked/{id}"] = partial(on_tokens.distilled, name)
    offered = _offered(package)
    builders |= on_logits.builders(offered)
    return Catalogue(
        targets={f"liger/{name}": build for name, build in builders.items()},
        registered=offered,
        left_out=dict.fromkeys(offered, NO_DRIVER) | LEFT_OUT,
        settings=partial(
            in_signatures, beside="compiled|ignore_index|inplace|reduce|completion_mask"
        ),
    )
