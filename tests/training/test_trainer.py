"""The trainer, on a one-weight network and with a clock that the tests move."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import unfilled as uf
from helpers import quick
from unfilled.tasks.classification import Classification
from unfilled.training import trainer
from unfilled.training.schedule import TrainingSchedule


class Toy:
    """Pushes its weight up for ever, and validates by a script. A step takes one second."""

    def __init__(self, monkeypatch, losses, interrupt_at=None, deadline=math.inf, verbose=False, **schedule):
        self.losses, self.interrupt_at = iter(losses), interrupt_at
        self.batches, self.raw, self.validated, self.rates = [], [], [], []
        monkeypatch.setattr(trainer, "time", SimpleNamespace(monotonic=lambda: len(self.batches)))
        self.network = torch.nn.Linear(1, 1, bias=False)
        self.trainer = trainer.Trainer(
            self.network,
            n_samples=41,
            loss=self.loss,
            validate=self.validate,
            schedule=TrainingSchedule(
                **{"n_epochs": 10, "batch_size": 10, "learning_rate": 0.1, "weight_decay": 0, **schedule}
            ),
            run=trainer.Run(np.random.default_rng(0), "cpu", deadline=deadline, verbose=verbose),
        )
        self.history = self.trainer.fit()

    def loss(self, network, samples):
        if len(self.batches) == self.interrupt_at:
            raise KeyboardInterrupt
        self.batches.append(samples)
        self.raw.append(network.weight.item())
        return -network.weight.sum()

    def validate(self, network):
        self.validated.append(network.weight.item())
        return next(self.losses)


def test_it_stops_early_and_keeps_the_best_weights(monkeypatch):
    toy = Toy(monkeypatch, [3, 1, 2, math.nan, 2, 2, 0])
    assert (toy.history.n_epochs, toy.history.best_epoch, toy.history.stopped) == (6, 2, "no progress")
    assert toy.network.weight.item() == toy.validated[1] < toy.validated[-1]


def test_an_epoch_sees_each_sample_once_in_batches_of_like_size(monkeypatch):
    batches = Toy(monkeypatch, itertools.repeat(None)).batches[:4]
    assert sorted(np.concatenate(batches)) == list(range(41))
    assert sorted(map(len, batches)) == [10, 10, 10, 11]


def test_the_validated_weights_are_a_moving_average(monkeypatch):
    toy = Toy(monkeypatch, itertools.repeat(None), averaged=0.1)
    average = toy.raw[0]
    for step, weight in enumerate(toy.raw[1:37], start=1):
        average += (weight - average) / max(min(4, step / 3), 1)
    assert toy.validated[8] == pytest.approx(average, abs=1e-5)
    assert toy.network.weight.item() == toy.validated[-1]


def test_the_rate_warms_up_and_decays(monkeypatch):
    moves = np.diff(Toy(monkeypatch, itertools.repeat(None), n_epochs=25).raw)  # Adam moves by its rate.
    np.testing.assert_allclose(moves[:5], [0.02, 0.04, 0.06, 0.08, 0.1], atol=1e-4)
    assert (np.diff(moves[4:]) < 1e-6).all()
    assert moves[-1] == pytest.approx(0.005, abs=1e-3)


@pytest.mark.parametrize("deadline", [0, 2, 60])
def test_a_time_limit_shortens_the_schedule_and_still_gives_a_model(monkeypatch, deadline):
    toy = Toy(monkeypatch, itertools.count(0, -1), deadline=deadline, n_epochs=100)
    assert len(toy.batches) == max(deadline, 1)
    assert toy.history.stopped == "time limit"
    assert toy.network.weight.item() == toy.validated[-1]
    assert deadline < 60 or toy.raw[-1] - toy.raw[-2] < 0.01


def test_an_ample_time_limit_changes_nothing(monkeypatch):
    moves = [np.diff(Toy(monkeypatch, itertools.repeat(None), deadline=d).raw) for d in (math.inf, 100)]
    np.testing.assert_allclose(*moves, atol=1e-6)


@pytest.mark.parametrize(("step", "best"), [(2, 1), (14, 2)])
def test_ctrl_c_keeps_the_best_so_far(monkeypatch, step, best):
    toy = Toy(monkeypatch, [2, 1, 3], interrupt_at=step)
    assert (toy.history.stopped, toy.history.best_epoch) == ("interrupted", best)
    assert toy.network.weight.item() == toy.validated[best - 1]


def test_an_interrupted_classifier_says_so_and_predicts(interrupt, cohort):
    interrupt(Classification, "loss", at=40)
    with pytest.warns(uf.DataWarning, match="interrupted"):
        model = quick(window=24, step=12, max_epochs=20).fit(cohort, "sick")
    assert model.n_epochs_ == 7
    assert model.score(cohort, "sick") > 0.8


def test_a_loss_that_is_never_finite_is_refused(monkeypatch):
    with pytest.raises(uf.InputError, match="no finite loss"):
        Toy(monkeypatch, itertools.repeat(math.nan))


@pytest.mark.parametrize(("verbose", "shown"), [(True, True), (None, False), (False, False)])
def test_progress_goes_to_stderr_on_request(monkeypatch, capsys, verbose, shown):
    monkeypatch.setattr("unfilled.fitting.progress._SECONDS_BETWEEN_LINES", 0)
    Toy(monkeypatch, itertools.repeat(1.0), verbose=verbose)
    out, err = capsys.readouterr()
    assert (out, "epoch 1 of 10" in err) == ("", shown)


def test_schedules_scale_with_the_data():
    schedules = {n: uf.models.Summit()._schedule(n) for n in (100, 10_000, 1_000_000)}
    small, usual, huge = (schedule.n_epochs for schedule in schedules.values())
    assert small > usual > huge >= 1


def test_a_part_of_the_network_can_learn_faster(monkeypatch):
    usual, faster = (
        np.diff(Toy(monkeypatch, itertools.repeat(None), rate_factors={name: 3}).raw)
        for name in ("other", "weight")
    )
    np.testing.assert_allclose(faster, 3 * usual, atol=1e-5)
