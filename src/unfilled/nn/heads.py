"""From a sample's vector to a task's outputs.

vectors  (samples, d_in)
outputs  (samples, d_out)
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from unfilled.nn.layers import Batch, HeadDropout

_EPSILON = 1e-4


class Standardise(nn.Module):
    """Centre and scale each column: by the batch in training, and afterwards by what `fit` measured.

    A mean over mostly empty cells differs little between samples, which slows learning without this. Once
    fitted it is a fixed affine map, so with the linear layer after it, it is one linear layer.
    """

    mean: Tensor
    variance: Tensor

    def __init__(self, d_in: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(d_in))
        self.register_buffer("variance", torch.ones(d_in))

    def fit(self, vectors: Tensor) -> None:
        self.variance, self.mean = torch.var_mean(vectors.detach(), dim=0, correction=0)

    def forward(self, vectors: Tensor, batch: Tensor | None = None) -> Tensor:
        """The standardised vectors. `batch` is all the vectors of a batch, where these are only a part."""
        variance = self.variance
        mean = self.mean
        batch = vectors if batch is None else batch
        if self.training and len(batch) > 1:
            variance, mean = torch.var_mean(batch, dim=0, correction=0)
        return (vectors - mean) * (variance + _EPSILON).rsqrt()


class Predictor(nn.Module):
    """An encoder of samples, and a head of two linear layers."""

    def __init__(
        self,
        encoder: nn.Module,
        *,
        d_in: int,
        d_hidden: int,
        d_out: int,
        dropout: float,
        standardise: bool = True,
        activation: type[nn.Module] = nn.GELU,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.standardise = Standardise(d_in) if standardise else nn.Identity()
        self.head = nn.Sequential(
            nn.Linear(d_in, d_hidden), activation(), HeadDropout(dropout), nn.Linear(d_hidden, d_out)
        )

    def embed(self, batch: Batch) -> Tensor:
        return self.encoder(batch)

    def forward(self, batch: Batch) -> Tensor:
        return self.head(self.standardise(self.encoder(batch)))


class Bag(nn.Module):
    """The mean output of several predictors. Their vectors have no axes in common, so it embeds by the first."""

    def __init__(self, predictors: Iterable[Predictor]) -> None:
        super().__init__()
        self.bagged = nn.ModuleList(predictors)

    @staticmethod
    def size_of(weight_names: Iterable[str]) -> int:
        """The number of predictors, or 0 for the weights of another network."""
        return len({name.split(".")[1] for name in weight_names if name.startswith("bagged.")})

    def embed(self, batch: Batch) -> Tensor:
        return self.bagged[0].get_submodule("encoder")(batch)

    def forward(self, batch: Batch) -> Tensor:
        # What an encoder does without its weights is the same in all.
        if prepared := getattr(self.bagged[0].get_submodule("encoder"), "prepared", None):
            batch = prepared(batch)
        return torch.stack([predictor(batch) for predictor in self.bagged]).mean(dim=0)
