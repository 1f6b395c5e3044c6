"""SUMMIT as the paper writes it, over every cell. The reference for tests and benchmarks.

row, value, observed  (samples, bins, variables)
result                (samples, d_model)
"""

from torch import Tensor

from unfilled.nn.summit.encoder import SummitEncoder


def dense_summit(encoder: SummitEncoder, row: Tensor, value: Tensor, observed: Tensor) -> Tensor:
    """Run the weights of `encoder` through torch's own Transformer layers, without dropout."""
    cells = encoder.scane.cells(row, value * observed, observed)
    x = (cells + encoder.scane.positions[:, None, :]).flatten(1, 2)
    for depth, layer in enumerate(encoder.layers):
        masked = depth < encoder.n_masked
        x = layer(x, src_key_padding_mask=~observed.flatten(1) if masked else None)
    return x.mean(dim=1)
