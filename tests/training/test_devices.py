"""What is particular to a GPU. The parts that a CPU can stand in for run everywhere."""

import weakref

import numpy as np
import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import unfilled as uf
from helpers import gappy_table, planted, quick
from stand_in import stand_in_gpu
from unfilled.models import Ensemble, Summit, registry
from unfilled.models.networks.base import NetworkModel
from unfilled.nn.summit import encoder
from unfilled.training.devices import on_device
from unfilled.training.resident import Resident

pytestmark = pytest.mark.filterwarnings("ignore::unfilled.DataWarning")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]
NEW = planted(200, seed=1).read()


@pytest.mark.parametrize("device", DEVICES)
def test_batches_that_are_built_on_the_device_are_those_of_the_host(fitted, cohort, device):
    tokens, samples = (
        fitted._trained.fitted.preparation.transform(cohort._data),
        np.array([7, 0, 119, 7, 30] * 20),
    )
    arrays = {name: getattr(tokens, name) for name in ("bin", "row", "value")}
    resident = Resident(tokens.offsets, arrays, tokens.row == tokens.count_row, torch.device(device))
    whole, rng = on_device(tokens.batch(samples), torch.device(device)), np.random.default_rng(0)
    torch.testing.assert_close(resident.batch(samples, 0.0, rng), whole, rtol=0, atol=0)
    torch.manual_seed(0)
    hidden = resident.batch(samples, 0.25, rng)
    n_others, n_left = (int((batch["row"] != tokens.count_row).sum()) for batch in (whole, hidden))
    assert n_left / n_others == pytest.approx(0.75, abs=0.04)
    for rows in hidden["row"].split(hidden["lengths"].tolist()):
        assert (rows == tokens.count_row).sum() == 4


@pytest.mark.parametrize("device", DEVICES)
def test_mixed_precision_rounds_the_products_and_learns_as_well(cohort, device):
    models = [
        quick(Summit(d_model=16, n_layers=2, learning_rate=0.01, mixed_precision=mixed), window=24, step=12)
        .set_params(device=device)
        .fit(cohort, "sick", X_val=NEW[:60])
        for mixed in (False, True)
    ]
    exact, mixed = (model.predict_proba(NEW)[:, 1] for model in models)
    assert not np.array_equal(exact, mixed)
    assert models[1].score(NEW, "sick") > max(models[0].score(NEW, "sick") - 0.04, 0.8)


@pytest.mark.parametrize("device", DEVICES)
def test_recomputed_activations_meet_the_same_dropout(cohort, device, monkeypatch):
    model = quick(Summit(d_model=8, dropout=0.5, mixed_precision=False), window=24, step=12, device=device)
    expected = model.fit(cohort, "sick", X_val=NEW[:20]).predict_proba(NEW)
    monkeypatch.setattr(encoder, "_MOST_KEPT", 0)
    np.testing.assert_allclose(
        model.fit(cohort, "sick", X_val=NEW[:20]).predict_proba(NEW), expected, atol=1e-4
    )


def test_training_needs_no_foreach_kernels_which_mps_lacks(cohort, monkeypatch):
    model = quick("setgru", window=24, step=12, max_epochs=1)
    expected = model.fit(cohort, "sick", X_val=NEW[:20]).predict_proba(NEW)
    for owner in ("torch.utils._foreach_utils", "torch.nn.utils.clip_grad"):
        monkeypatch.setattr(f"{owner}._device_has_foreach_support", lambda device: False)
    np.testing.assert_allclose(
        model.fit(cohort, "sick", X_val=NEW[:20]).predict_proba(NEW), expected, atol=1e-5
    )


@pytest.mark.parametrize("name", ["setgru", "mtan"])
def test_every_gru_that_runs_has_had_its_weights_flattened(cohort, monkeypatch, name):
    """On a CPU that does nothing, so the calls are recorded. A copy is not among those recorded."""
    flattened, were_flat, forward = weakref.WeakSet(), [], torch.nn.GRU.forward

    def recording(gru, *arguments):
        were_flat.append(gru in flattened)
        return forward(gru, *arguments)

    monkeypatch.setattr(torch.nn.GRU, "flatten_parameters", lambda gru: flattened.add(gru))
    monkeypatch.setattr(torch.nn.GRU, "forward", recording)
    quick(name, window=24, step=12, max_epochs=1).fit(cohort, "sick", X_val=NEW[:20]).predict(NEW[:5])
    assert set(were_flat) == {True}


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(3),
        lambda x: x[None].numpy(),
        lambda x: torch.ones(3)[(x > 0).nonzero()],
        lambda x: x.uniform_(generator=torch.Generator()),
        lambda x: torch.nn.Linear(3, 1)(x),
        lambda x: torch.nn.Linear(3, 1).to("cuda")(x.cpu()),
    ],
)
def test_the_stand_in_refuses_what_a_gpu_would(mistake):
    with stand_in_gpu(), pytest.raises(RuntimeError, match=r"two devices|on the CPU"):
        mistake(torch.ones(3, device="cuda"))


NETWORKS = [name for name in registry.MODELS if isinstance(registry.resolve(name), NetworkModel)]
VARIANTS = [
    Summit(d_model=8, n_layers=2, bias=True),
    Summit(d_model=8, embedding="onehot-fusion"),
    Summit(d_model=8, impute="mean"),
    Ensemble(members=["linear", "setgru"], n_folds=2),
]


@pytest.mark.parametrize("model", [*NETWORKS, *VARIANTS], ids=str)
def test_every_network_trains_resumes_and_predicts_without_mixing_devices(cohort, tmp_path, model):
    model = quick(model, window=24, step=12, max_epochs=1, device="cuda", n_jobs=1, checkpoint=tmp_path)
    with stand_in_gpu() as gpu:
        model.fit(cohort[:40], "sick", X_val=NEW[:20])
        assert gpu.n_calls > 100
        there = model.fit(cohort[:40], "sick", X_val=NEW[:20]).predict_proba(NEW[:20])
    np.testing.assert_allclose(model.set_params(device="cpu").predict_proba(NEW[:20]), there, atol=1e-4)


@pytest.mark.parametrize("kind", ["Regressor", "Survival", "ordered", "Autoencoder", "Clusterer"])
def test_every_task_trains_without_mixing_devices(kind):
    X, y = gappy_table(40)
    settings = {"model": "anynet", "max_epochs": 1, "device": "cuda", "n_jobs": 1, "random_state": 0}
    times = np.array(list(zip(y > 0, 1.0 + np.arange(40), strict=True)), [("event", bool), ("time", float)])
    model, y = {
        "Regressor": (uf.Regressor(**settings), np.arange(40.0) % 7 + 0.5),
        "Survival": (uf.Survival(**settings), times),
        "ordered": (uf.Classifier(ordered=[0, 1, 2], **settings), np.arange(40) % 3),
        "Autoencoder": (uf.Autoencoder(**settings), None),
        "Clusterer": (uf.Clusterer(2, n_init=1, **settings), None),
    }[kind]
    with stand_in_gpu() as gpu:
        there = model.fit(X, y).embed(X)
    assert gpu.n_calls > 100
    np.testing.assert_allclose(model.set_params(device="cpu").embed(X), there, atol=1e-4)


@needs_cuda
@pytest.mark.parametrize("name", [name for name in registry.MODELS if name not in ("forest", "xgboost")])
def test_a_model_from_a_gpu_predicts_alike_on_a_cpu(cohort, tmp_path, name):
    model = quick(name, window=24, step=6, device="cuda").fit(cohort, "sick")
    model.save(tmp_path / "m")
    on_cpu = uf.load(tmp_path / "m").set_params(device="cpu")
    np.testing.assert_allclose(on_cpu.predict_proba(NEW), model.predict_proba(NEW), atol=2e-3)


@needs_cuda
def test_attention_runs_in_a_fused_kernel(cohort):
    """Without the plain kernel to fall back on, it would raise."""
    with sdpa_kernel([SDPBackend.EFFICIENT_ATTENTION, SDPBackend.FLASH_ATTENTION]):
        model = quick(Summit(n_layers=2), window=24, step=6, max_epochs=8, device="cuda").fit(cohort, "sick")
    assert model.score(NEW, "sick") > 0.8


@needs_cuda
def test_a_checkpoint_from_a_gpu_resumes_on_a_cpu(cohort, tmp_path):
    model = quick(window=24, step=6, checkpoint=tmp_path)
    first, second = (
        model.set_params(device=d).fit(cohort, "sick").predict_proba(NEW) for d in ("cuda", "cpu")
    )
    np.testing.assert_allclose(first, second, atol=2e-3)
