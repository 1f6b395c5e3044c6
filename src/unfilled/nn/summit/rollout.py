"""Attention rollout (Abnar and Zuidema 2020) and SUMMIT's revision of it, on the packed tokens of one sample.

The empty cells of a bin are alike, so their stand-in carries their summed share, and a row vector is multiplied
through the layers without any matrix of all cells.

result  (tokens): first each bin's empty cells together, then each observed cell. It sums to 1.
"""

import torch
from torch import Tensor

from unfilled.nn.summit.attention import attend, attention_received
from unfilled.nn.summit.encoder import SummitEncoder
from unfilled.nn.summit.packing import Pack


@torch.no_grad()
def rollout(encoder: SummitEncoder, part: Pack, *, n_layers: int, revised: bool) -> Tensor:
    """The column means of A_n ... A_1, where A is the mean of the attention and the identity.

    `revised` leaves out the identity for empty cells in the first layer, so that they get exactly 0.
    """
    layers, biases = (
        encoder._layers[:n_layers],
        [encoder.key_weight(part, at).log() for at in range(n_layers)],
    )
    inputs = [encoder.scane(part)]
    for depth, layer in enumerate(layers[:-1]):
        attended = attend(layer.self_attn, inputs[-1], biases[depth])
        inputs.append(layer.norm2(encoder._feed_forward(depth, attended)))
    share = part.weight[0] / part.weight.sum()
    for depth in reversed(range(n_layers)):
        kept = share * (part.observed[0] if revised and not depth else 1) / 2
        share = kept + attention_received(
            layers[depth].self_attn, inputs[depth][0], biases[depth][0], share - kept
        )
    return share
