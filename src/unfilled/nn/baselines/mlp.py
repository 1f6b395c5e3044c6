"""A fully connected encoder of rows that have been imputed.

batch   see `slots`
result  (samples, d_model)
"""

from collections.abc import Sequence

from torch import Tensor, nn

from unfilled.nn.layers import Batch
from unfilled.nn.slots import Slots


class MlpEncoder(nn.Module):
    def __init__(self, n_levels: Sequence[int], *, d_model: int, n_layers: int) -> None:
        super().__init__()
        self.slots = Slots(n_levels)
        widths = [self.slots.n_slots] + [d_model] * (n_layers - 1)
        self.layers = nn.Sequential(
            *(part for d_in in widths for part in (nn.Linear(d_in, d_model), nn.ReLU()))
        )

    def forward(self, batch: Batch) -> Tensor:
        return self.layers(self.slots.one_hot(batch["value"], batch["shown"]))
