"""The tiny model and its tokenizer as `transformers` has them. It runs beside a trainer."""

import shutil
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from rlparity.families.examples import word_of
from rlparity.references.core import tiny_model as tiny

# It adds no token, so a conversation has the ids of its rollout.
CHAT_TEMPLATE = (
    "{% for each in messages %}{% if each.role == 'assistant' %}"
    "{{ ' ' }}{% generation %}{{ each.content | trim }}{% endgeneration %}"
    "{% else %}{{ each.content }}{% endif %}{% endfor %}"
)


def causal_model(tied: bool) -> Any:
    """A new float32 Qwen2, whose weights are yet to be loaded."""
    from transformers import AutoModelForCausalLM, Qwen2Config

    config = Qwen2Config(
        vocab_size=tiny.VOCABULARY,
        hidden_size=tiny.HIDDEN,
        intermediate_size=tiny.INNER,
        num_hidden_layers=tiny.LAYERS,
        num_attention_heads=tiny.HEADS,
        num_key_value_heads=tiny.HEADS,
        rms_norm_eps=tiny.NORM_EPS,
        max_position_embeddings=4096,
        tie_word_embeddings=tied,
        pad_token_id=tiny.PAD,
        eos_token_id=tiny.EOS,
        bos_token_id=None,
    )
    return AutoModelForCausalLM.from_config(config, attn_implementation="sdpa").float()


@cache
def model_folder(tied: bool) -> Path:
    from safetensors.torch import save_file

    model, folder = causal_model(tied), Path(tempfile.mkdtemp(prefix="model-"))
    model.load_state_dict(tiny.weights(tied), strict=False)
    # Each rank needs a copy, and the model's own `save_pretrained` may write only in rank 0.
    model.config.architectures = [type(model).__name__]
    model.config.save_pretrained(folder)
    model.generation_config.save_pretrained(folder)
    weights = {name: x.detach() for name, x in model.named_parameters()}
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})
    return folder


@cache
def tiny_checkpoint(tied: bool = False) -> str:
    """The model and its tokenizer in one folder."""
    joined = tempfile.mkdtemp(prefix="checkpoint-")
    for each in (model_folder(tied), tokenizer_folder()):
        shutil.copytree(each, joined, dirs_exist_ok=True)
    return joined


@cache
def tokenizer_folder() -> Path:
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    words = {word_of(n): n for n in range(tiny.VOCABULARY)}
    tokenizer = Tokenizer(models.WordLevel(words, unk_token="<pad>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    folder = Path(tempfile.mkdtemp(prefix="tokenizer-"))
    wrapped = PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        pad_token="<pad>",
        eos_token="<eos>",
        chat_template=CHAT_TEMPLATE,
        model_input_names=["input_ids", "attention_mask"],  # As Qwen's. Some read more as images.
    )
    wrapped.save_pretrained(folder)
    return folder
