"""Self-attention with its residual, on packed tokens and with the weights of `nn.MultiheadAttention`.

tokens  (samples, tokens, d_model)
bias    (samples, keys), added to the logits. The keys are the last `keys` of the tokens.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_LONGEST_PLAIN = 1024
"""Up to this many keys, plain products beat the CPU's fused kernel, whose memory is linear in them."""


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    """Attention of already scaled queries, all as (samples, heads, tokens, width)."""
    bias = bias[:, None, None, :]
    if query.device.type != "cpu" or key.shape[2] > _LONGEST_PLAIN:
        return F.scaled_dot_product_attention(query, key, value, attn_mask=bias, scale=1.0)
    return (query @ key.transpose(2, 3)).add_(bias).softmax(-1) @ value


def _heads(x: Tensor, n_heads: int) -> Tensor:
    return x.unflatten(-1, (n_heads, -1)).transpose(-3, -2)


def attend(attention: nn.MultiheadAttention, tokens: Tensor, bias: Tensor) -> Tensor:
    """`tokens` plus their self-attention."""
    projected = F.linear(tokens, attention.in_proj_weight, attention.in_proj_bias)
    query, key, value = (_heads(part, attention.num_heads) for part in projected.chunk(3, dim=-1))
    keys = slice(-bias.shape[1], None)
    mixed = _attend(query * attention.head_dim**-0.5, key[:, :, keys], value[:, :, keys], bias)
    return tokens + attention.out_proj(mixed.transpose(1, 2).flatten(2))


def factorising_pays(*, rank: int, d_model: int, n_heads: int, n_tokens: float) -> bool:
    """Whether `Factorised` needs fewer multiplications for each token than `attend`."""
    factorised = n_heads * rank * (rank + d_model + 2 * n_tokens) + rank * d_model
    return factorised < d_model * (4 * d_model + 2 * n_tokens)


@dataclass(frozen=True)
class Factorised:
    """`attend` for tokens that are given as coefficients of a basis, in `rank` dimensions."""

    scores: Tensor
    """(rank, heads * rank): the logit of each basis row as a query against each as a key."""
    outputs: Tensor
    """((1 + heads) * rank, d_model): the basis, for the residual, then each row's value for each head."""
    n_heads: int

    @classmethod
    def of(cls, attention: nn.MultiheadAttention, basis: Tensor, *, n_bins: int) -> "Factorised":
        # Every token has a coefficient of 1 on exactly one of the last `n_bins` rows, which carry the biases.
        is_bin = (torch.arange(len(basis), device=basis.device) >= len(basis) - n_bins)[:, None]
        projected = F.linear(basis, attention.in_proj_weight) + is_bin * attention.in_proj_bias
        query, key, value = (_heads(part, attention.num_heads) for part in projected.chunk(3, dim=-1))
        scores = query @ key.transpose(1, 2) * attention.head_dim**-0.5
        values = value @ attention.out_proj.weight.T.unflatten(0, (attention.num_heads, -1))
        outputs = torch.cat([basis + is_bin * attention.out_proj.bias, values.flatten(0, 1)])
        return cls(scores.transpose(0, 1).flatten(1), outputs, attention.num_heads)

    def __call__(self, coefficients: Tensor, bias: Tensor) -> Tensor:
        keys = coefficients[:, None, -bias.shape[1] :].expand(-1, self.n_heads, -1, -1)
        mixed = _attend(_heads(coefficients @ self.scores, self.n_heads), keys, keys, bias)
        rank = coefficients.shape[-1]
        residual = coefficients.flatten(0, 1) @ self.outputs[:rank]
        result = residual.addmm_(mixed.transpose(1, 2).flatten(2).flatten(0, 1), self.outputs[rank:])
        return result.unflatten(0, coefficients.shape[:2])


def attention_received(
    attention: nn.MultiheadAttention, tokens: Tensor, bias: Tensor, share: Tensor
) -> Tensor:
    """For one sample, `share` (tokens) times its attention matrix, with the heads averaged. Rows go in parts."""
    projected = F.linear(tokens, attention.in_proj_weight, attention.in_proj_bias)
    query, key, _ = (_heads(part, attention.num_heads) for part in projected.chunk(3, dim=-1))
    parts = zip(
        (query * attention.head_dim**-0.5).split(_LONGEST_PLAIN, dim=1),
        share.split(_LONGEST_PLAIN),
        strict=True,
    )
    return torch.stack([own @ (rows @ key.mT + bias).softmax(-1).mean(dim=0) for rows, own in parts]).sum(
        dim=0
    )
