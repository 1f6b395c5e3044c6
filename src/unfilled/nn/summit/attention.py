"""Self-attention with its residual, on packed tokens and with the weights of `nn.MultiheadAttention`.

tokens  (samples, tokens, d_model)
bias    (samples, keys), added to the logits. The keys are the last `keys` of the tokens.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

LONGEST_PLAIN = 1024
"""Up to this many keys, plain products beat the CPU's fused kernel, whose memory is linear in them."""


def _attend(query: Tensor, key: Tensor, value: Tensor, bias: Tensor) -> Tensor:
    """Attention of already scaled queries, all as (samples, heads, tokens, width)."""
    bias = bias[:, None, None, :]
    if query.device.type != "cpu" or key.shape[2] > LONGEST_PLAIN:
        return F.scaled_dot_product_attention(query, key, value, attn_mask=bias, scale=1.0)
    return (query @ key.transpose(2, 3)).add_(bias).softmax(-1) @ value


def by_head(x: Tensor, n_heads: int) -> Tensor:
    return x.unflatten(-1, (n_heads, -1)).transpose(-3, -2)


def attend(attention: nn.MultiheadAttention, tokens: Tensor, bias: Tensor) -> Tensor:
    """`tokens` plus their self-attention."""
    projected = F.linear(tokens, attention.in_proj_weight, attention.in_proj_bias)
    query, key, value = (by_head(part, attention.num_heads) for part in projected.chunk(3, dim=-1))
    keys = slice(-bias.shape[1], None)
    mixed = _attend(query * attention.head_dim**-0.5, key[:, :, keys], value[:, :, keys], bias)
    return tokens + attention.out_proj(mixed.transpose(1, 2).flatten(2))


def attention_received(
    attention: nn.MultiheadAttention, tokens: Tensor, bias: Tensor, share: Tensor
) -> Tensor:
    """For one sample, `share` (tokens) times its attention matrix, with the heads averaged. Rows go in parts."""
    projected = F.linear(tokens, attention.in_proj_weight, attention.in_proj_bias)
    query, key, _ = (by_head(part, attention.num_heads) for part in projected.chunk(3, dim=-1))
    scaled = query * attention.head_dim**-0.5
    parts = zip(scaled.split(LONGEST_PLAIN, dim=1), share.split(LONGEST_PLAIN), strict=True)
    return torch.stack([own @ (rows @ key.mT + bias).softmax(-1).mean(dim=0) for rows, own in parts]).sum(
        dim=0
    )
