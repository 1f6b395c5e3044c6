"""A stand-in for a CUDA GPU. Its tensors are on the CPU, but say "cuda" and refuse what a real one would.

That is mixing with the CPU's tensors or generators, and `numpy()`. It shows nothing about kernels or speed.
"""

import weakref
from contextlib import contextmanager, nullcontext
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

_MAY_MIX = {"copy_", "__set__", "_has_compatible_shallow_copy_type", "_parse_to"}


def _is_device(value):
    return isinstance(value, str | torch.device) and str(value).partition(":")[0] in ("cpu", "cuda")


class StandIn(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self._storages = weakref.WeakSet()
        self.n_calls = 0
        """Of those that ran on the device."""

    def _has(self, tensor):
        return tensor.untyped_storage() in self._storages

    def _marked(self, result):
        self.n_calls += 1
        self._storages.update(x.untyped_storage() for x in tree_leaves(result) if isinstance(x, torch.Tensor))
        return result

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if name in _MAY_MIX:
            return function(*args, **kwargs)
        if name in ("to", "cpu"):
            return self._moved(*args, *["cpu"] * (name == "cpu"), *kwargs.values())
        if _is_device(device := kwargs.get("device")):
            result = function(*args, **kwargs | {"device": "cpu"})
            return self._marked(result.clone()) if str(device) != "cpu" else result
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        if not any(map(self._has, tensors)):
            return function(*args, **kwargs)
        if function == torch.Tensor.device.__get__:
            return torch.device("cuda", 0)
        if name in ("numpy", "__array__") or kwargs.get("generator") is not None:
            raise RuntimeError(f"{name} needs a tensor on the CPU")
        if name in ("__getitem__", "__setitem__"):  # Indices may be on the CPU.
            tensors = [x for x in (args[0], *args[2:]) if isinstance(x, torch.Tensor)]
        if any(x.ndim and not self._has(x) for x in tensors):
            raise RuntimeError(f"{name} found tensors on two devices")
        return self._marked(function(*args, **kwargs))

    def _moved(self, tensor, *targets):
        result = tensor.to(next((x for x in targets if isinstance(x, torch.dtype)), tensor.dtype))
        goes = next((str(x) != "cpu" for x in targets if _is_device(x)), self._has(tensor))
        result = result if goes == self._has(tensor) else result.clone()
        return self._marked(result) if goes else result


@contextmanager
def stand_in_gpu():
    """A context in which `device="cuda"` works, in this thread."""
    gpu = {
        "device_count": lambda: 1,
        "get_device_capability": lambda device: (7, 0),
        "device": lambda device: nullcontext(),
        "manual_seed": torch.default_generator.manual_seed,
        "get_rng_state": lambda device: torch.get_rng_state(),
        "set_rng_state": lambda state, device: torch.set_rng_state(state),
    }
    with mock.patch.multiple(torch.cuda, **gpu), StandIn() as mode:
        yield mode
