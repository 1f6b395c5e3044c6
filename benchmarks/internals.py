"""All that the benchmarks use of `unfilled` beyond its public names. Nothing here or elsewhere changes any of it."""

import numpy as np
from scipy.special import softmax

from unfilled.cli import main as command_line
from unfilled.cli.predict import scoring_with
from unfilled.data.cohort.cohort import Cohort, data_of
from unfilled.data.cohort.splits import Split
from unfilled.data.readers.table import read_rows
from unfilled.datasets.physionet_2012 import tables as physionet2012_tables
from unfilled.estimators.base import trained
from unfilled.estimators.inputs import Layout
from unfilled.features.damage import changed
from unfilled.features.summaries import Summaries
from unfilled.features.view import View
from unfilled.features.vocabulary import Vocabulary
from unfilled.features.windows import Window
from unfilled.fitting.run import Run
from unfilled.metrics.bootstrap import intervals
from unfilled.metrics.classification import ClassScores
from unfilled.metrics.incidence import FollowUp
from unfilled.metrics.pooling import SCALES, pooled
from unfilled.models.additive import at_the_bedside
from unfilled.models.base import Part, Problem
from unfilled.models.validation import problem_with_own
from unfilled.nn.cores import one_thread
from unfilled.report import style
from unfilled.tasks.classification import Classification
from unfilled.threads import n_threads, threads

__all__ = [
    "SCALES",
    "ClassScores",
    "FollowUp",
    "command_line",
    "intervals",
    "n_threads",
    "physionet2012_tables",
    "pooled",
    "read_rows",
    "scoring_with",
    "style",
    "trained",
]


def summaries(cohorts, window):
    """The package's own summaries of each cohort, as fitted on the first; and which columns are categories."""
    train = data_of(cohorts[0])
    window = Window.fit(train, window)
    fitted = Summaries.fit(train, window, Vocabulary.fit(train, window)[0])
    return [fitted.transform(data_of(each)) for each in cohorts], np.flatnonzero(fitted.n_levels).tolist()


def bedside_summaries(cohorts, window):
    """Of those summaries, the ones that an additive model chooses among; and each column's number of levels."""
    train = data_of(cohorts[0])
    window = Window.fit(train, window)
    fitted = at_the_bedside(Summaries.fit(train, window, Vocabulary.fit(train, window)[0]))
    return [fitted.transform(data_of(each)) for each in cohorts], fitted.n_levels


def own_folds(classifier, train, target):
    """The folds that a bagged classifier made of `train`, when it was fitted on it."""
    own = trained(classifier)
    data = Part(data_of(train), own.task.targets(train.labels(target)), train.groups)
    rng = classifier._begin().rng
    return problem_with_own(own.model, own.task, data, lambda _: (own.view, None), rng).splits


def damaged(cohort, model, is_lost, kept_share=1.0):
    """What the model sees of a cohort, without the variables that `is_lost` by name, and with a share of the rest."""
    view, rng = trained(model).view, np.random.default_rng(0)
    is_kept = np.array([not is_lost(name) for name in view.vocabulary.sources])

    def change(entries):
        return is_kept[entries.source] & (
            (rng.random(len(entries.source)) < kept_share) | ~entries.is_measured
        )

    return Cohort(changed(data_of(cohort), view, change))


def trainer_of(network, X, y):
    """The trainer of a network for two classes on 48 hours in bins of 2, whose `epoch()` can be timed alone."""
    _, cohort = Layout.fit(X)
    window = Window.fit(cohort, 48)
    view = View.fit(cohort, window, Vocabulary.fit(cohort, window)[0])
    task = Classification(np.arange(2))
    data = Part(cohort, task.targets(y), cohort.groups)
    whole = Split(np.arange(len(data)), np.arange(0))
    problem = Problem(task, view, 2, data, data, [whole])
    return network._trainer(problem, *network._inputs(problem), whole, Run(np.random.default_rng(0), "cpu"))


def epoch_of(trainer):
    """Run an epoch on the threads that a fit has."""
    with threads(), one_thread():
        trainer.epoch()


def store_sizes(cohort):
    """How many observations and variables a cohort's store holds."""
    store = data_of(cohort).store
    return len(store.time), len(store.variables)


def unchecked_risk(classifier, cohort):
    """The probability of the second class, also for data that `predict_proba` would refuse."""
    return softmax(trained(classifier).outputs(data_of(cohort)), axis=1)[:, 1]
