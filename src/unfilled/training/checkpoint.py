"""Weights, an optimiser's moments and the random generators as plain arrays, and the way back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unfilled.nn.layers import GENERATOR

Arrays = dict[str, np.ndarray]


def arrays_of(tensors: Mapping[str, Tensor]) -> Arrays:
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}


def tensors_like(arrays: Arrays, model: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Tensors with the names, types and device of `model`. Other shapes are refused, since fused kernels trust them."""
    if {name: array.shape for name, array in arrays.items()} != {name: x.shape for name, x in model.items()}:
        raise ValueError("its arrays do not fit the network")
    return {name: torch.tensor(arrays[name], dtype=x.dtype, device=x.device) for name, x in model.items()}


def moments_of(optimiser: torch.optim.Optimizer, network: nn.Module) -> dict[str, Arrays]:
    return {
        name: arrays_of(optimiser.state[x]) for name, x in network.named_parameters() if x in optimiser.state
    }


def set_moments(optimiser: torch.optim.Optimizer, network: nn.Module, moments: dict[str, Arrays]) -> None:
    for name, arrays in moments.items():
        x = network.get_parameter(name)
        optimiser.state[x] = tensors_like(arrays, {"step": x.new_zeros(()), "exp_avg": x, "exp_avg_sq": x})


def random_state_of(rng: np.random.Generator, device: str) -> dict[str, Any]:
    states = {"cpu": GENERATOR.get().get_state()}
    if (kind := torch.device(device).type) != "cpu":
        states[kind] = torch.get_device_module(kind).get_rng_state(device)
    return {"numpy": rng.bit_generator.state, **arrays_of(states)}


def set_random_state(rng: np.random.Generator, device: str, state: dict[str, Any]) -> None:
    rng.bit_generator.state = state["numpy"]
    GENERATOR.get().set_state(torch.tensor(state["cpu"]))
    if (kind := torch.device(device).type) != "cpu" and kind in state:
        torch.get_device_module(kind).set_rng_state(torch.tensor(state[kind]), device)
