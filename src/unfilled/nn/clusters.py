"""Deep embedded clustering (Xie et al. 2016).

latent       (samples, d_latent)
memberships  (samples, n_clusters), and so is their target
"""

import torch
from torch import Tensor, nn

from unfilled.nn.autoencoder import AutoencoderNet
from unfilled.nn.layers import Batch

_SPREAD = 8.0


def memberships(latent: Tensor, centres: Tensor) -> Tensor:
    """The memberships q, by a Student's t kernel with one degree of freedom."""
    kernel = 1 / (1 + (latent[:, None, :] - centres).square().sum(dim=2))
    return kernel / kernel.sum(dim=1, keepdim=True)


def sharpened(q: Tensor) -> Tensor:
    """The target p, from the memberships of all rows: squared, and divided by each cluster's size."""
    weight = q.square() / q.sum(dim=0)
    return weight / weight.sum(dim=1, keepdim=True)


def divergence(p: Tensor, q: Tensor) -> Tensor:
    """KL(P || Q), as a mean over the rows."""
    return (torch.xlogy(p, p) - p * q.log()).sum(dim=1).mean()


def balanced_axes(latent: Tensor, outputs: Tensor) -> Tensor:
    """A linear map (d_latent, d_latent) under which distances between latent vectors mean something.

    Reconstruction fixes the latent space only up to a linear map, so its distances are an accident of
    training. This map takes the principal axes of the decoders' `outputs`, and gives each the square root of
    its spread there: halfway between the data's own geometry and one in which every axis counts alike.
    """
    latent, outputs = ((x - x.mean(dim=0)).cpu().double() for x in (latent, outputs))
    variance, directions = torch.linalg.eigh(latent.T @ latent)
    whiten = directions * (variance + 1e-6 * variance.max() + 1e-12).rsqrt()
    explained = (latent @ whiten).T @ outputs
    squared_spread, axes = torch.linalg.eigh(explained @ explained.T)
    result = (whiten @ axes * squared_spread.clamp(min=0) ** 0.25).flip(1)
    # A fixed overall spread, because the kernel of `memberships` has a fixed width.
    return (result * _SPREAD / (latent @ result).square().sum(dim=1).mean().sqrt().clamp(min=1e-12)).float()


class ClusterNet(nn.Module):
    axes: Tensor

    def __init__(self, autoencoder: AutoencoderNet, axes: Tensor, centres: Tensor) -> None:
        super().__init__()
        self.autoencoder = autoencoder
        self.centres = nn.Parameter(centres)
        self.register_buffer("axes", axes)

    def embed(self, batch: Batch) -> Tensor:
        return self.autoencoder.embed(batch) @ self.axes

    def forward(self, batch: Batch) -> Tensor:
        return memberships(self.embed(batch), self.centres)
