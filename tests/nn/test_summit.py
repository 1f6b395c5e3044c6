"""The fast path against the dense definition."""

import math

import numpy as np
import pytest
import torch

from dense_summit import dense_summit
from unfilled.nn.heads import Standardise
from unfilled.nn.layers import dropout, sinusoids
from unfilled.nn.summit import attention
from unfilled.nn.summit import encoder as summit
from unfilled.nn.summit.embeddings import KINDS
from unfilled.nn.summit.encoder import rollout
from unfilled.nn.summit.factorised import factorising_pays
from unfilled.nn.summit.packing import pack
from unfilled.tasks.base import Targets
from unfilled.tasks.classification import Classification

N_BINS, N_VARIABLES, N_ROWS = 4, 5, 7


def grid():
    """Random samples, one full, one with a full and an empty bin, and one empty. Variable 3 has three levels."""
    torch.manual_seed(0)
    shape = (7, N_BINS, N_VARIABLES)
    observed = torch.rand(shape) < 0.4
    observed[0], observed[1, 0], observed[1, 2], observed[2] = True, True, False, False
    observed[..., -1] = True  # The entry count.
    row = torch.tensor([0, 1, 2, 3, 6]).expand(shape).clone()
    row[..., 3] += torch.randint(3, shape[:2])
    value = torch.randn(shape)
    value[..., 3] = 1
    return row, value, observed


def tokens(row, value, observed):
    return {
        "lengths": observed.sum((1, 2)),
        "bin": observed.nonzero()[:, 1],
        "row": row[observed],
        "value": value[observed],
    }


def encoder(**settings):
    network = summit.SummitEncoder(
        n_rows=N_ROWS, n_variables=N_VARIABLES, n_bins=N_BINS, d_model=24, d_feedforward=20, **settings
    )
    with torch.no_grad():  # Biases start at 0 and gains at 1, which would hide mistakes in them.
        for parameter in network.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    return network


def assert_equals_dense(network, cells, **options):
    direction = torch.randn(len(cells[0]), 24) / 5
    results = []
    for output in (network(tokens(*cells), **options), dense_summit(network, *cells)):
        results.append([output, *torch.autograd.grad((output * direction).sum(), list(network.parameters()))])
    for fast, dense in zip(*results, strict=True):
        assert dense.abs().max() > 1e-4
        torch.testing.assert_close(fast, dense, atol=1e-5, rtol=0)


@pytest.mark.parametrize("factorise", [True, False])
@pytest.mark.parametrize("options", [{}, {"bias": True}, {"n_masked": 3}, {"n_masked": 0}])
@pytest.mark.parametrize("n_heads", [1, 2])
@pytest.mark.parametrize("n_layers", [1, 3])
def test_outputs_and_gradients_equal_dense(n_layers, n_heads, options, factorise):
    cells = grid()
    assert_equals_dense(encoder(n_layers=n_layers, n_heads=n_heads, **options), cells, factorise=factorise)


@pytest.mark.parametrize("factorise", [True, False])
@pytest.mark.parametrize(
    ("module", "limit", "value"),
    [
        (summit, "_CPU_PACK", 30),
        (summit, "_MOST_KEPT", 0),
        (attention, "LONGEST_PLAIN", 0),
        (summit, "LONGEST_PLAIN", 0),
    ],
)
def test_the_routes_for_long_samples_equal_dense(monkeypatch, module, limit, value, factorise):
    monkeypatch.setattr(module, limit, value)
    cells = grid()
    assert_equals_dense(encoder(n_layers=2, n_heads=2), cells, factorise=factorise)


@pytest.mark.parametrize("kind", KINDS)
def test_another_embedding_is_its_layer_on_the_name_joined_with_the_value(kind):
    (row, value, observed), network = grid(), encoder(n_layers=2, n_heads=2, embedding=kind)
    own = network.scane
    name = torch.eye(N_ROWS)[row] if "onehot" in kind else (4 * row / N_ROWS - 2)[..., None]
    expected = (
        torch.cat([name, value[..., None]], dim=-1) @ torch.cat([own.name, own.weight[None]]) + own.bias
    )
    expected = torch.nn.functional.gelu(expected) if "fusion" in kind else expected
    torch.testing.assert_close(own.cells(row, value, observed), expected * observed[..., None])
    assert_equals_dense(network, (row, value, observed))


def test_factorising_is_chosen_for_few_rows_only():
    assert factorising_pays(rank=70, d_model=144, n_heads=1, n_tokens=290)
    assert not factorising_pays(rank=7000, d_model=144, n_heads=1, n_tokens=290)


def test_sinusoids_follow_the_transformer_formula():
    table = sinusoids(5, 6)
    for position, pair in np.ndindex(5, 3):
        angle = position / 10_000 ** (2 * pair / 6)
        assert table[position, 2 * pair : 2 * pair + 2].tolist() == pytest.approx(
            [math.sin(angle), math.cos(angle)], abs=1e-6
        )


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
def test_focal_loss_follows_its_formula_and_has_finite_gradients(gamma):
    logits = torch.tensor([[0.3, -1.0, 2.0], [1.0, 0.0, 0.0], [200.0, 0.0, 0.0]], requires_grad=True)
    classes = torch.tensor([1, 0, 0])
    p = logits.softmax(1)[range(3), classes].detach()
    loss = Classification(np.arange(3)).loss(logits, Targets(classes, torch.ones(3)), focus=gamma)
    assert loss.item() == pytest.approx((-((1 - p) ** gamma) * p.log()).mean().item(), rel=1e-5)
    assert torch.autograd.grad(loss, logits)[0].isfinite().all()


def test_dropout_drops_its_share_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = dropout(torch.ones(301, 333), 0.1, training=True)
    assert (dropped == 0).float().mean().item() == pytest.approx(0.1, abs=0.004)
    assert dropped.mean().item() == pytest.approx(1, abs=0.005)
    assert dropout(torch.ones(9), 0.1, training=False).eq(1).all()


def test_a_fitted_standardisation_is_a_fixed_affine_map():
    torch.manual_seed(0)
    layer, vectors = Standardise(3).eval(), torch.randn(50, 3) * 4 + 7
    layer.fit(vectors)
    expected = (vectors - vectors.mean(0)) / vectors.std(0, correction=0)
    torch.testing.assert_close(layer(vectors[:2]), expected[:2], atol=1e-4, rtol=0)


@torch.no_grad()
def dense_rollout(network, row, value, observed, n_layers, revised):
    """The column means of A_n ... A_1 over every cell of one sample, from torch's own attention."""
    scane, mask = network.scane, observed.flatten()
    x = ((value * observed)[..., None] * scane.weight[row] + scane.positions[:, None]).flatten(0, 1)
    product = torch.eye(len(mask))
    for depth, layer in enumerate(network.layers[:n_layers]):
        hidden = ~mask if depth == 0 or network.n_masked > 1 else None
        weights = layer.self_attn(x, x, x, key_padding_mask=hidden)[1]
        matrix = weights + torch.diag(mask.float() if revised and not depth else torch.ones(len(mask)))
        product = matrix / matrix.sum(dim=1, keepdim=True) @ product
        x = layer(x, src_key_padding_mask=hidden)
    return product.mean(dim=0).view_as(observed)


@pytest.mark.parametrize("revised", [True, False])
@pytest.mark.parametrize(
    ("depth", "n_layers", "masked"), [(1, 1, False), (3, 3, False), (3, 2, False), (3, 3, True)]
)
def test_packed_rollout_equals_the_dense_definition(depth, n_layers, masked, revised, monkeypatch):
    monkeypatch.setattr(attention, "LONGEST_PLAIN", 5)
    cells, network = grid(), encoder(n_heads=2, n_layers=depth, n_masked=depth if masked else 1).eval()
    for row, value, observed in zip(*cells, strict=True):
        part = pack(
            tokens(row[None], value[None], observed[None]), n_bins=N_BINS, n_variables=N_VARIABLES, budget=1
        )[0][0]
        found = rollout(network, part, n_layers=n_layers, revised=revised)
        expected = dense_rollout(network, row, value, observed, n_layers, revised)
        torch.testing.assert_close(found[N_BINS:], expected[observed])
        torch.testing.assert_close(found[:N_BINS], (expected * ~observed).sum(dim=1))
        assert bool((found[:N_BINS] == 0).all()) == bool(revised or observed.all())
