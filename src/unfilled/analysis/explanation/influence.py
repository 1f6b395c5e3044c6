"""AnyNets' influence map: a row's summed vector, and that sum without each feature in turn."""

from typing import Any

import numpy as np
import polars as pl
import torch

from unfilled.analysis.explanation.observed import user_rows
from unfilled.data.cohort.samples import CohortData
from unfilled.features.vocabulary import Vocabulary
from unfilled.models.networks.fitted import run_on
from unfilled.nn.anynet import AnyNetEncoder


def influences(model: Any, cohort: CohortData) -> tuple[pl.DataFrame, pl.DataFrame]:
    """For each observed feature, the sum `without` it and how far that is from the whole; and each sample's `sum`.

    Of several networks, as in a member of an ensemble, it is the first's.
    """
    maker = model._fitted.preparation
    encoder = next(module for module in model._fitted.network.modules() if isinstance(module, AnyNetEncoder))
    table = maker.summaries.transform(cohort)
    sample, feature = np.nonzero(~np.isnan(table))
    rows, cpu = maker.transform(cohort), torch.device("cpu")
    added = run_on(lambda batch: encoder.each(batch).transpose(0, 1)[batch["shown"]], rows, cpu).numpy()
    whole = run_on(encoder, rows, cpu).numpy()
    columns, no_time = Vocabulary(tuple(maker.summaries.columns)), np.full(len(sample), np.nan)
    found = user_rows(cohort, columns, sample, no_time, feature, table[sample, feature])
    distance = np.linalg.norm(added, axis=1).astype(np.float64)
    return found.with_columns(attribution=distance, without=pl.Series(whole[sample] - added)), pl.DataFrame(
        {"sum": whole}
    )
