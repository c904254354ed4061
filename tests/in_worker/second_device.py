"""A device that is not the CPU, and yet holds numbers. Like a GPU, it does not mix with the CPU."""

import warnings
from contextlib import contextmanager
from functools import cache

import torch
import torch.utils._device
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

NAME = "elsewhere"
TAKE_THE_CPUS_TOO = ("copy_", "_to_copy", "index", "index_put", "index_put_", "_index_put_impl_")


class Far(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        layout = held.shape, held.stride(), held.storage_offset()
        far = cls._make_wrapper_subclass(cls, *layout, dtype=held.dtype, device=f"{NAME}:0")
        far.held = held
        return far

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return _on_the_cpu(operation, args, kwargs or {})

    def tolist(self):
        return self.held.tolist()

    def numpy(self):
        raise TypeError(f"can't convert {NAME}:0 device type tensor to numpy")

    def __repr__(self):
        return f"Far({self.held})"


def _is_far(device):
    return device is not None and str(device).startswith(NAME)


def _on_the_cpu(operation, args, kwargs):
    tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    some, asked = any(isinstance(x, Far) for x in tensors), kwargs.get("device")
    if not (some or _is_far(asked)):
        return operation(*args, **kwargs)
    name = operation.overloadpacket.__name__
    may_mix = name in TAKE_THE_CPUS_TOO and (name == "copy_" or isinstance(args[0], Far))
    may_mix |= name.startswith("_nested")  # A nested tensor keeps its sizes on the CPU.
    if some and not may_mix and any(not isinstance(x, Far) and x.dim() for x in tensors):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {name}")
    plain, named = tree_map_only(Far, lambda x: x.held, (args, kwargs))
    result = operation(*plain, **named | ({"device": "cpu"} if asked else {}))
    if operation._schema.is_mutable and result is plain[0] and not isinstance(args[0], Far):
        return args[0]
    if asked and not _is_far(asked):
        return result
    wrapped = tree_map(lambda x: Far(x) if isinstance(x, torch.Tensor) else x, result)
    return return_and_correct_aliasing(operation, args, kwargs, wrapped) if some else wrapped


class _Operations(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        return _on_the_cpu(operation, args, kwargs or {})


def _with_tensors_for_lists(index):
    if isinstance(index, tuple):
        return tuple(map(_with_tensors_for_lists, index))
    return torch.tensor(index, device="cpu") if isinstance(index, list | range) and index else index


class _FromPython(TorchFunctionMode):
    """These make or replace a tensor without any operation being dispatched."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if function == torch.Tensor.data.__set__ and all(isinstance(x, Far) for x in args):
            args[0].held = args[1].held
        if function in (torch.Tensor.__getitem__, torch.Tensor.__setitem__):
            args = args[0], _with_tensors_for_lists(args[1]), *args[2:]
        if function is torch.Tensor.new_tensor:
            kwargs = {"device": args[0].device, "dtype": args[0].dtype} | kwargs
            function, args = torch.tensor, args[1:]
        if function not in (torch.tensor, torch.as_tensor):
            return function(*args, **kwargs)
        device = kwargs.get("device") or torch.utils._device.CURRENT_DEVICE or "cpu"
        if isinstance(args[0], torch.Tensor):
            return args[0].to(device, kwargs.get("dtype"))
        numbers = tree_map_only(Far, lambda x: x.held, args)
        is_a_leaf = kwargs.pop("requires_grad", False)
        return function(*numbers, **kwargs | {"device": "cpu"}).to(device).requires_grad_(is_a_leaf)


@cache
def _register():
    torch.utils.backend_registration._setup_privateuseone_for_python_backend(NAME)
    getattr(torch, NAME).synchronize = lambda *_: None


@contextmanager
def second_device():
    _register()
    with (
        warnings.catch_warnings(action="ignore"),
        torch.autograd.set_multithreading_enabled(False),
        _Operations(),
        _FromPython(),
    ):
        yield NAME
