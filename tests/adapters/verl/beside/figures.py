"""Batch X: two rows of lengths 3 and 1, ratio 1, one advantage a row."""

import types

import torch


def batch_x(advantages, rows=(0, 1), width=3):
    mask = torch.arange(width) < torch.tensor([[3], [1]])
    fields = {"mask": mask, "logp": -torch.ones(2, width), "old_logp": -torch.ones(2, width)}
    fields["advantages"] = torch.tensor(advantages)[:, None].expand(2, width)
    return types.SimpleNamespace(**{name: x[list(rows)] for name, x in fields.items()})


def figures(catalogue):
    def loss(name, *step, **settings):
        target = catalogue.targets[f"verl/policy/{name}"]()
        defaults = {key: option.default for key, option in target.options.items()}
        return target.run_step(step, defaults | settings)["loss"].item()

    def alone(name):
        ones = torch.ones(1, 1, dtype=torch.bool)
        batch = types.SimpleNamespace(
            mask=ones, rewards=torch.tensor([5.0]), group=torch.tensor([0])
        )
        return catalogue.targets[f"verl/advantage/{name}"]().run(batch, {})["advantages"].item()

    halves = [batch_x([1.0, 2.0], rows=[row]) for row in (0, 1)]
    norm = {"loss_agg_mode": "seq-mean-token-sum-norm"}
    return {
        "gspo": loss("gspo", [batch_x([1.0, -1.0])]),
        "gspo by row": loss("gspo", [batch_x([1.0, -1.0])], loss_agg_mode="seq-mean-token-mean"),
        "geo_mean": loss("geo_mean", [batch_x([1.0, 2.0])]),
        "geo_mean in halves": loss("geo_mean", halves),
        "vanilla on two ranks": loss("vanilla", halves[:1], halves[1:]),
        "norm": loss("vanilla", [batch_x([1.0, 2.0])], **norm),
        "norm at width 6": loss("vanilla", [batch_x([1.0, 2.0], width=6)], **norm),
        "rloo": alone("rloo"),
        "rloo_vectorized": alone("rloo_vectorized"),
    }
