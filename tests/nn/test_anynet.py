"""The mathematics of AnyNets, its autoencoder and deep embedded clustering, against direct computations."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.special import rel_entr
from torch.nn import functional as F

from unfilled.models import AnyNet
from unfilled.nn.anynet import AnyNetEncoder
from unfilled.nn.autoencoder import AutoencoderNet, Decoders
from unfilled.nn.clusters import divergence, memberships, sharpened

LEVELS = [0, 3, 0, 2]
SLOTS = [slice(0, 1), slice(1, 4), slice(4, 5), slice(5, 7)]


@pytest.fixture
def batch():
    """Nine rows. Row 0 is empty, and feature 2 is never observed."""
    torch.manual_seed(0)
    value = torch.stack([torch.randint(n, (9,)).float() if n else torch.randn(9) for n in LEVELS], dim=1)
    observed = torch.rand(9, 4) < 0.7
    observed[0] = observed[:, 2] = False
    return {"value": value, "observed": observed, "shown": observed}


def autoencoder(n_layers=1):
    encoder = AnyNetEncoder(LEVELS, d_encoder=6, d_model=8, n_layers=n_layers + 1)
    return AutoencoderNet(
        encoder, Decoders(LEVELS, d_latent=3, d_hidden=5, n_layers=n_layers), d_model=8, d_latent=3
    )


@pytest.mark.parametrize("n_layers", [1, 3])
def test_the_batched_encoders_equal_a_loop_over_features(batch, n_layers):
    encoder = AnyNetEncoder(LEVELS, d_encoder=6, d_model=8, n_layers=n_layers)
    expected = torch.zeros(9, 8)
    for row, j in batch["observed"].nonzero().tolist():
        value = batch["value"][row, j]
        x = F.one_hot(value.long(), LEVELS[j]).float() if LEVELS[j] else value[None]
        hidden = (x @ encoder.weight[SLOTS[j]] + encoder.bias[j, 0]).relu()
        for layer in encoder.layers:
            hidden = (hidden @ layer.weight[j] + layer.bias[j, 0]).relu()
        expected[row] += encoder.shared(hidden).relu()
    result = encoder(batch)
    torch.testing.assert_close(result, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(x.square().sum(), list(encoder.parameters())) for x in (result, expected))
    )
    assert result[0].eq(0).all()


@pytest.mark.parametrize("n_layers", [0, 2])
def test_the_decoders_their_loss_and_their_choice_equal_a_loop(batch, n_layers):
    network, latent = autoencoder(n_layers), torch.randn(9, 3)
    decoders, errors, chosen = network.decoders, [], torch.zeros(9, 4)
    for row, j in np.ndindex(9, 4):
        hidden, value = latent[row], batch["value"][row, j]
        for layer in decoders.layers:
            hidden = (hidden @ layer.weight[j] + layer.bias[j, 0]).relu()
        out = decoders.weight[SLOTS[j]] @ hidden + decoders.bias[SLOTS[j]]
        chosen[row, j] = out.argmax() if LEVELS[j] else out[0]
        if batch["observed"][row, j]:
            errors.append(F.cross_entropy(out, value.long()) if LEVELS[j] else (out[0] - value) ** 2)
    torch.testing.assert_close(network.loss(latent, batch), torch.stack(errors).mean())
    torch.testing.assert_close(decoders.slots.decode(decoders(latent)), chosen)


@pytest.mark.parametrize("junk", [float("nan"), 1e30, -7.0])
def test_a_missing_cell_adds_exactly_nothing_to_the_sum_the_loss_or_any_gradient(batch, junk):
    network, results = autoencoder(), []
    for value in (batch["value"], batch["value"].masked_fill(~batch["observed"], junk)):
        cells = batch | {"value": value.clone().requires_grad_()}
        network.zero_grad()
        (loss := network.loss(network.embed(cells), cells)).backward()
        results.append([network.body(cells), loss, *(p.grad.clone() for p in network.parameters())])
        assert cells["value"].grad[~batch["observed"]].eq(0).all()
    torch.testing.assert_close(*results, atol=0, rtol=0)
    body, decoders = network.body, network.decoders
    for weight, own in (
        (body.weight, 4),
        (body.layers[0].weight, 2),
        (decoders.layers[0].weight, 2),
        (decoders.weight, 4),
    ):
        assert weight.grad[own].eq(0).all()
        assert weight.grad[0].ne(0).any()


def test_q_p_and_the_kl_term_match_a_direct_computation():
    rng = np.random.default_rng(0)
    z, centres = rng.normal(size=(7, 3)), rng.normal(size=(4, 3))
    q = np.array([[1 / (1 + np.linalg.norm(row - centre) ** 2) for centre in centres] for row in z])
    q = np.array([row / row.sum() for row in q])
    p = np.array([[q[i, k] ** 2 / q[:, k].sum() for k in range(4)] for i in range(7)])
    p = np.array([row / row.sum() for row in p])
    ours = memberships(torch.tensor(z), torch.tensor(centres))
    np.testing.assert_allclose(ours, q)
    np.testing.assert_allclose(sharpened(ours), p)
    assert divergence(sharpened(ours), ours).item() == pytest.approx(rel_entr(p, q).sum() / 7)


def test_the_papers_autoencoder_is_one_shared_network_with_a_squared_error(batch):
    prepared = SimpleNamespace(summaries=SimpleNamespace(n_levels=np.array(LEVELS)))
    network, errors = AnyNet.paper(d_model=8, d_latent=3)._autoencoder(prepared), []
    first, _, middle = network.bottleneck
    decoders, (own,) = network.decoders, network.decoders.layers
    latent = middle(first(network.body(batch)).relu())
    for row, j in batch["observed"].nonzero().tolist():
        hidden = (decoders.shared[0](latent[row]).relu() @ own.weight[j] + own.bias[j, 0]).relu()
        out, value = decoders.weight[SLOTS[j]] @ hidden + decoders.bias[SLOTS[j]], batch["value"][row, j]
        errors.append((out - (F.one_hot(value.long(), LEVELS[j]) if LEVELS[j] else value)).square().sum())
    torch.testing.assert_close(network.loss(network.embed(batch), batch), torch.stack(errors).mean())


def test_the_papers_classifier_is_two_layers_around_a_relu_also_in_training(batch):
    prepared = SimpleNamespace(summaries=SimpleNamespace(n_levels=np.array(LEVELS)))
    network = AnyNet.paper()._predictor(prepared, 2).train()
    torch.testing.assert_close(
        network(batch), network.head[-1](network.head[0](network.encoder(batch)).relu())
    )
