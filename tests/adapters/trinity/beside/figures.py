"""Numbers worked out on paper, through the adapter's drivers."""

from functools import partial
from types import SimpleNamespace

import torch


def call_target(catalogue, name, fields, output="loss", micro_batches=1, **settings):
    target = catalogue.targets[f"trinity/{name}"]()
    settings = {key: option.default for key, option in target.options.items()} | settings
    batch = SimpleNamespace(**{key: torch.as_tensor(x) for key, x in fields.items()})
    if target.run:
        return target.run(batch, settings)[output].tolist()
    batch.logp.requires_grad_()
    loss = target.run_step([[batch] * micro_batches], settings)[output]
    return [loss.item(), *torch.autograd.grad(loss, batch.logp)[0].flatten().tolist()]


def figures(catalogue):
    call = partial(call_target, catalogue)
    tokens = {
        "logp": [[-1.0] * 3],
        "old_logp": -1 - torch.tensor([[1.5, 1.1, 0.5]]).log(),
        "advantages": [[1.0, 1.0, -1.0]],
        "mask": [[True] * 3],
    }
    drifted = tokens | {"old_logp": [[-0.1] * 3]}
    fallback = {"fallback_to_policy_gradient": True}
    masking = {"enable_sequence_masking": True}
    pairs = {
        "logp": [[-1.0], [-3.0], [-5.0], [-3.0]],
        "ref_logp": [[-3.0]] * 4,
        "mask": [[True]] * 4,
    }
    hole = {
        "token_rewards": [[0.0, 0, 1]],
        "values": [[0.5, 9, 0.25]],
        "mask": [[True, False, True]],
    }
    groups = {"rewards": [1.0, 1.0, 0.0, 2.0], "group": [0, 0, 1, 1], "mask": [[True]] * 4}
    return {
        "ppo": call("policy/ppo", tokens),
        "fallback": call("policy/ppo", tokens, **fallback),
        "fallback, drifted": call("policy/ppo", drifted, **fallback, **masking),
        "twice": call("policy/ppo", tokens, micro_batches=2),
        "dpo": call("policy/dpo", pairs, beta=1.0),
        "gae": call("advantage/ppo", hole, "returns", lam=0.5),
        "skipping": call(
            "advantage/grpo", groups, "advantages", std_threshold=0.0, duplicate_experiences=True
        ),
    }
