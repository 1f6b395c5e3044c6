"""Training losses."""

from torch import Tensor
from torch.nn import functional as F


def focal_loss(logits: Tensor, classes: Tensor, *, gamma: float) -> Tensor:
    """The mean of -(1 - p)^gamma log p, where p is the probability of the true class (Lin et al. 2017).

    Classes weigh the same, as with the paper's alpha of 0.5. A `gamma` of 0 gives cross-entropy.
    """
    surprise = F.cross_entropy(logits, classes, reduction="none")
    # The floor keeps the gradient finite at p = 1 for a gamma below 1.
    return ((-(-surprise).expm1()).clamp(min=1e-12) ** gamma * surprise).mean()
