"""Saves a TensorDict with nested keys and strings, to the path that it is given."""

import sys

import torch
from tensordict import NonTensorStack, TensorDict

import rlparity

logp = -torch.ones(3, 2)
data = TensorDict({"log_probs": {"full": logp}, "next": {"reward": torch.ones(3, 1, 1)}}, 3)
data["masks", "all_assistant_mask"] = logp < 0
data["uid"], data["text"] = NonTensorStack("a", "b", "a"), NonTensorStack("x", "y", "z")
rlparity.save_batch(sys.argv[1], data)
