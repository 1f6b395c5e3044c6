"""Views inside a network: SUMMIT's attention rollout and embeddings, and AnyNets' influence map."""

from typing import Any

import numpy as np
import polars as pl
import torch
from sklearn.manifold import TSNE

from unfilled.analysis.explanation.observed import Observed, user_rows
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError
from unfilled.estimators.trained import Trained
from unfilled.features.variable_types import Variable
from unfilled.features.vocabulary import Vocabulary
from unfilled.models.networks.fitted import run_on
from unfilled.nn.anynet import AnyNetEncoder
from unfilled.nn.summit.encoder import SummitEncoder, rollout
from unfilled.nn.summit.packing import pack
from unfilled.training.devices import on_device

ENTRY_COUNT = "(entries in the bin)"
_MOST_CELLS = 20_000_000
_MOST_MAPPED = 2_000


def _network(model: Trained) -> Any:
    """Its `FittedNetwork`, which `explain` has made sure of."""
    return model.fitted


def _encoders(model: Trained) -> list[SummitEncoder]:
    """The encoder of each of its networks. A member of an ensemble has several."""
    return [module for module in _network(model).network.modules() if isinstance(module, SummitEncoder)]


def rolled_out(model: Trained, cohort: CohortData, *, n_layers: int | None, revised: bool) -> pl.DataFrame:
    """A row for each observed cell, or unless `revised` for each cell, with its `bin` and its share of attention."""
    tokenizer = _network(model).preparation
    encoders = _encoders(model)
    bins = tokenizer.bins
    width = tokenizer.n_variables
    depth = len(encoders[0].layers)
    if n_layers is not None and (not isinstance(n_layers, int) or not 1 <= n_layers <= depth):
        raise InputError(f"n_layers must be from 1 to the model's {depth}, not {n_layers!r}.")
    if not revised and len(cohort) * bins.count * width > _MOST_CELLS:
        raise InputError(
            f"Plain rollout has a row for every cell, and the limit is {_MOST_CELLS:,}. Explain fewer samples."
        )
    cells = tokenizer.cells(cohort)
    tokens = tokenizer.tokens(cells)
    parts = []
    for sample in range(len(cohort)):
        batch = on_device(tokens.batch(np.array([sample])), "cpu")
        part = pack(batch, n_bins=bins.count, n_variables=width, budget=1)[0][0]
        shares = [rollout(each, part, n_layers=n_layers or depth, revised=revised) for each in encoders]
        empty, share = np.split(torch.stack(shares).mean(dim=0).double().numpy(), [bins.count])
        own = slice(*tokens.offsets[sample : sample + 2])
        cell = cells.bin[own].astype(np.int64) * width + cells.variable[own]
        value = cells.value[own]
        if not revised:
            of_empty = (empty / part.weight[0, : bins.count].clamp(1).numpy()).repeat(width)
            grid = np.stack([np.full(len(of_empty), np.nan), of_empty])
            grid[:, cell] = value, share
            cell = np.arange(bins.count * width)
            (value, share) = grid
        parts.append((np.full(len(cell), sample), cell, value, share))
    samples, cell, value, share = map(np.concatenate, zip(*parts, strict=True))
    bin, variable = np.divmod(cell, width)
    vocabulary = Vocabulary((*tokenizer.vocabulary.variables, Variable(ENTRY_COUNT, "number")))
    seen = Observed.of(cohort, model.view)
    is_static = ~np.isin(variable, seen.variable[~np.isnan(seen.time)]) & np.isin(variable, seen.variable)
    time = np.where(is_static, np.nan, cohort.anchor[samples] + bins.beginnings[bin])
    rows = user_rows(cohort, vocabulary, samples, time, variable, value)
    return rows.with_columns(attribution=share, bin=bin, observed=~np.isnan(value))


def embedding_map(model: Trained, rng: np.random.Generator) -> pl.DataFrame:
    """`variable`, `level`, `x` and `y`: a t-SNE map of SCANE's vectors, before any value scales them."""
    tokenizer = _network(model).preparation
    vectors = _encoders(model)[0].scane.weight.detach().numpy()
    names = [
        (each.title or each.name, level)
        for each in (*tokenizer.vocabulary.variables, Variable(ENTRY_COUNT, "number"))
        for level in (each.levels if tokenizer.by_level and each.levels else [None])
    ]
    shares = np.append(model.view.profile.share, 1.0).repeat(np.diff(tokenizer.first_rows))
    kept = np.sort(np.argsort(-shares, kind="stable")[:_MOST_MAPPED])
    tsne = TSNE(
        perplexity=min(30.0, max((len(kept) - 1) / 3, 1.0)), init="random", random_state=rng.integers(2**31)
    )
    x, y = tsne.fit_transform(vectors[kept]).T.astype(np.float64)
    frame = pl.DataFrame(names, {"variable": pl.String, "level": pl.String}, orient="row")[kept]
    return frame.with_columns(x=x, y=y, share=shares[kept])


def influences(model: Trained, cohort: CohortData) -> tuple[pl.DataFrame, pl.DataFrame]:
    """For each observed feature, the sum `without` it and how far that is from the whole; and each sample's `sum`.

    Of several networks, as in a member of an ensemble, it is the first's.
    """
    maker = _network(model).preparation
    encoder = next(
        module for module in _network(model).network.modules() if isinstance(module, AnyNetEncoder)
    )
    table = maker.summaries.transform(cohort)
    sample, feature = np.nonzero(~np.isnan(table))
    rows = maker.transform(cohort)
    added = run_on(lambda batch: encoder.each(batch).transpose(0, 1)[batch["shown"]], rows, "cpu").numpy()
    whole = run_on(encoder, rows, "cpu").numpy()
    columns = Vocabulary(tuple(maker.summaries.columns))
    no_time = np.full(len(sample), np.nan)
    found = user_rows(cohort, columns, sample, no_time, feature, table[sample, feature])
    distance = np.linalg.norm(added, axis=1).astype(np.float64)
    return found.with_columns(attribution=distance, without=pl.Series(whole[sample] - added)), pl.DataFrame(
        {"sum": whole}
    )
