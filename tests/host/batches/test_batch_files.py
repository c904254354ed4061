"""Saving a batch, and reading files as people really save them."""

import json
import pickle
import shlex
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from pytest import approx  # noqa: PT013
from safetensors.torch import load_file, save_file

import rlparity
from rlparity.host.batches.reader import BatchReader
from rlparity.host.batches.staging import staged
from rlparity.host.errors import UsageError

MASK = torch.tensor([[True, True, True], [True, False, False]])
LOGP = torch.tensor([[-0.5, -1.0, -1.5], [-2.0, 0.0, 0.0]])
OLD = LOGP - 0.25
PLAIN = {"mask": MASK, "logp": LOGP, "old_logp": OLD, "advantages": torch.tensor([1.0, -2.0])}


@pytest.fixture
def written(tmp_path):
    def write(tensors, name="batch.safetensors"):
        tensors = {key: value.clone() for key, value in tensors.items() if value is not None}
        if name.endswith(".npz"):
            np.savez(tmp_path / name, **{key: value.numpy() for key, value in tensors.items()})
        else:
            save_file(tensors, tmp_path / name)
        return tmp_path / name

    return write


def read(path):
    return {name: values.tolist() for name, values in BatchReader(path).fields().items()}


def refusal(path):
    with pytest.raises(UsageError) as caught:
        read(path)
    assert path.name in str(caught.value)
    return str(caught.value)


EXPECTED = {
    "mask": MASK.tolist(),
    "logp": LOGP.tolist(),
    "old_logp": OLD.tolist(),
    "advantages": [[1.0] * 3, [-2.0] * 3],
}


@pytest.mark.parametrize("name", ["b.safetensors", "b.npz"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float32, torch.float64])
@pytest.mark.parametrize("mask_type", [torch.bool, torch.int64, torch.bfloat16])
def test_every_precision_and_kind_of_mask_reads_back(tmp_path, name, dtype, mask_type):
    fields = {key: value.to(mask_type if key == "mask" else dtype) for key, value in PLAIN.items()}
    assert read(rlparity.save_batch(tmp_path / "new" / name, **fields)) == EXPECTED
    assert [path.name for path in (tmp_path / "new").iterdir()] == [name]


@pytest.mark.parametrize(
    "names",
    [
        ("response_mask", "log_probs", "old_log_probs", "advantages"),
        ("completion_mask", "per_token_logps", "old_per_token_logps", "advantages"),
        ("loss_mask", "trainer_logprobs", "inference_logprobs", "advantages"),
        ("action_mask", "logprob", "old_logprob", "advantages"),
        ("action_mask", "action_log_probs", "old_action_log_probs", "advantages"),
        ("action_mask", "logp", "action_log_probs", "advantages"),
        ("masks.all_assistant_mask", "logp", "log_probs.full", "advantage"),
        ("attention_mask", "logp", "old_logp", "advantages"),
    ],
)
def test_the_frameworks_names_are_understood(written, names):
    assert read(written(dict(zip(names, PLAIN.values(), strict=True)))) == EXPECTED


def test_an_attention_mask_yields_to_a_response_mask_and_a_tool_mask_cuts_it(written):
    tool = torch.tensor([[1, 0, 1], [1, 1, 1]])
    path = written(PLAIN | {"attention_mask": torch.ones(2, 9), "tool_mask": tool})
    assert read(path)["mask"] == [[True, False, True], [True, False, False]]
    assert BatchReader(path).ignored == ["attention_mask"]


@pytest.mark.parametrize("shape", [(2,), (2, 1), (2, 1, 1)])
def test_one_advantage_a_row_is_spread_along_it(written, shape):
    assert read(written(PLAIN | {"advantages": PLAIN["advantages"].view(shape)})) == EXPECTED


def test_one_advantage_a_row_is_not_taken_for_one_a_column_in_a_square_batch(written):
    square = {"mask": torch.ones(2, 2), "advantages": torch.tensor([1.0, 2.0])}
    assert read(written(square))["advantages"] == [[1, 1], [2, 2]]


def test_a_single_sequence_is_one_row(written):
    assert read(written({"loss_mask": MASK[0], "logp": LOGP[0]}))["logp"] == LOGP[:1].tolist()


def test_npz_in_fortran_order_big_endian_and_with_string_groups(tmp_path):
    logp = np.asfortranarray(LOGP.numpy().astype(">f4"))
    np.savez_compressed(tmp_path / "b.npz", mask=MASK.numpy(), logp=logp, uid=np.array(["q", "p"]))
    with staged([tmp_path / "b.npz"]) as saved:
        on_disk = np.fromfile(Path(saved.folders[0], "logp"), np.float32)
    assert on_disk.tolist() == LOGP.flatten().tolist()
    assert read(tmp_path / "b.npz")["group"] == [1, 0]


def test_anything_may_lie_in_a_masked_slot(written):
    assert read(written(PLAIN | {"logp": LOGP.where(MASK, torch.inf)}))["logp"][1][2] == np.inf


@pytest.mark.parametrize("name", ["b.safetensors", "b.npz"])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"mask": None}, "no mask, nor response_mask"),
        ({"logp": None, "old_logp": None, "advantages": None}, "no logp"),
        ({"old_log_probs": LOGP}, "old_logp is ambiguous: old_log_probs and old_logp"),
        ({"logp": None, "old_logp": None, "logprobs": LOGP}, "logprobs is ambiguous"),
        ({"old_logp": OLD[:, :2]}, "old_logp has shape [2, 2], but mask has [2, 3]"),
        ({"advantages": torch.ones(3)}, "must be [2, 3] or [2]"),
        ({"rewards": LOGP}, "as token_rewards"),
        ({"mask": torch.ones(2, 3, 4)}, "mask has shape [2, 3, 4]"),
        ({"mask": torch.ones(0, 3)}, "mask has shape [0, 3]"),
        ({"mask": MASK * 0.5}, "mask[0, 0] is 0.5, but a mask holds only 0 and 1"),
        ({"mask": MASK * 0}, "false everywhere"),
        ({"logp": LOGP.where(LOGP != -1, torch.nan)}, "logp[0, 1] is nan"),
        ({"logp": -LOGP}, "logp[0, 0] is 0.5, but a log-prob is at most 0"),
        ({"rewards": torch.tensor([0, torch.inf])}, "rewards[1] is inf"),
    ],
)
def test_a_field_that_does_not_fit_is_named(written, name, change, words):
    assert words in refusal(written(PLAIN | change, name))


def test_two_names_for_the_same_numbers_are_not_ambiguous(written):
    assert read(written(PLAIN | {"response_mask": MASK.long()})) == EXPECTED


@pytest.mark.parametrize("name", ["b.safetensors", "b.npz"])
def test_a_file_cut_at_any_byte_is_called_truncated(written, name):
    path = written(PLAIN, name)
    whole = path.read_bytes()
    for size in range(1, len(whole)):
        path.write_bytes(whole[:size])
        assert "truncated" in refusal(path), size


def test_a_damaged_npz_is_refused_or_read_right(written):
    path = written(PLAIN, "b.npz")
    whole = path.read_bytes()
    for place in range(0, len(whole), 3):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0xFF]) + whole[place + 1 :])
        try:
            fields = read(path)
        except UsageError:
            continue
        assert fields.items() <= EXPECTED.items()


def test_other_files_are_refused(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "b.csv").write_text("logp,mask\n-1,1\n")
    assert "is empty" in refusal(tmp_path / "empty")
    assert "neither safetensors nor npz" in refusal(tmp_path / "b.csv")
    assert "no such file" in refusal(tmp_path / "absent")
    assert "not a file" in refusal(tmp_path)


class Marks:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("kind", ["torch", "legacy torch", "pickle", "npz"])
def test_a_pickle_is_never_loaded(tmp_path, kind):
    path, payload = tmp_path / "b.npz", {"mask": Marks(tmp_path / "loaded")}
    if kind == "pickle":
        path.write_bytes(pickle.dumps(payload))
    elif kind == "npz":
        np.savez(path, mask=np.array([payload]), logp=np.zeros(1))
    else:
        torch.save(payload, path, _use_new_zipfile_serialization=kind == "torch")
    assert "is a pickle" in refusal(path)
    assert not (tmp_path / "loaded").exists()


def test_the_line_in_the_refusal_converts_the_pickle(tmp_path):
    torch.save(PLAIN, tmp_path / "my batch.pt")
    _, *arguments = shlex.split(refusal(tmp_path / "my batch.pt").splitlines()[-1])
    subprocess.run([sys.executable, *arguments], check=True)
    assert read(tmp_path / "my batch.safetensors") == EXPECTED


def test_a_batch_past_the_limit_is_refused_from_its_header_alone(tmp_path):
    header = {"descr": "<f4", "fortran_order": False, "shape": (4096, 32768)}
    with zipfile.ZipFile(tmp_path / "b.npz", "w") as archive:
        for name in ("mask.npy", "logp.npy"):
            with archive.open(name, "w") as member:
                np.lib.format.write_array_header_1_0(member, header)
    assert "4,096 × 32,768 is past the limit of 67,108,864 slots" in refusal(tmp_path / "b.npz")


def test_the_sample_of_format_1_opens_whole(written):
    assert read(Path(__file__).parents[1] / "samples" / "batch-1.safetensors") == read(
        written(PLAIN)
    )


def test_a_newer_format_is_refused(tmp_path):
    save_file(PLAIN, tmp_path / "b.safetensors", metadata={"rlparity_batch": "2"})
    assert "newer rlparity" in refusal(tmp_path / "b.safetensors")


def test_saving_takes_nested_sources_and_leaves_out_tokens_and_text(tmp_path):
    @dataclass
    class Proto:
        batch: dict
        non_tensor_batch: dict

    tensors = {"response_mask": MASK, "input_ids": MASK.long(), "log_probs": OLD, "values": None}
    proto = Proto(tensors, {"uid": np.array(["a", "b"], dtype=object), "prompt": ["secret"] * 2})
    nested = {"next": {"ref_log_probs": {"full": OLD}}}
    live = LOGP.clone().requires_grad_() * 1
    path = rlparity.save_batch(tmp_path / "b.safetensors", proto, nested, logp=live, old_logp=live)
    assert set(load_file(path)) == {
        "batch.response_mask",
        "non_tensor_batch.uid",
        "next.ref_log_probs.full",
        "logp",
        "old_logp",
    }
    fields = read(path)
    assert (fields["logp"], fields["ref_logp"]) == (LOGP.tolist(), OLD.tolist())
    assert fields["group"] == [0, 1]


def test_saving_pads_rows_of_unequal_length(tmp_path):
    rows = [LOGP[0], LOGP[1, :1]]
    jagged = torch.nested.nested_tensor(rows, layout=torch.jagged)
    path = rlparity.save_batch(tmp_path / "b", mask=[[1, 1, 1], [1]], logp=rows, old_logp=jagged)
    assert read(path) == {"mask": MASK.tolist(), "logp": LOGP.tolist(), "old_logp": LOGP.tolist()}


def test_a_failed_save_names_the_field_and_keeps_the_earlier_file(tmp_path):
    path = rlparity.save_batch(tmp_path / "b.safetensors", PLAIN)
    with pytest.raises(TypeError, match="of logp"):
        rlparity.save_batch(path, mask=MASK, logp="text")
    with pytest.raises(TypeError, match="not Tensor"):
        rlparity.save_batch(path, LOGP)
    with pytest.raises(ValueError, match="no field"):
        rlparity.save_batch(path, {"input_ids": MASK})
    assert read(path) == EXPECTED


def test_the_description_of_a_batch(written):
    ratios = torch.tensor([[2.0, 0.5, 1.0], [0.5, 99.0, 99.0]])
    path = written(PLAIN | {"old_logp": LOGP - 1, "logp": LOGP - 1 + ratios.log()})
    with staged([path, path]) as saved:
        (profile,) = saved.profiles
        assert json.loads(Path(saved.folders[0], "batch.json").read_text())["name"] == path.name
    assert not Path(saved.folders[0]).exists()
    assert (profile.rows, profile.width, profile.padding_share) == (2, 3, approx(1 / 3))
    # Ratio 2 with a positive advantage, and 0.5 with a negative one; not 0.5 with a positive one.
    assert profile.clipped_share == 2 / 4
    assert profile.effective_sample_share == approx(4**2 / (4 * 5.5))
    quantiles = profile.log_ratio_quantiles
    assert [quantiles["min"], quantiles["max"]] == approx([-np.log(2), np.log(2)])
