"""`Autoencoder`: a short vector for each sample, and the way back to its values."""

from functools import cache
from typing import Any, Self

import numpy as np
import polars as pl
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from unfilled.data.cells import cells
from unfilled.data.cells.frames import is_frame, is_pandas, table_of
from unfilled.data.cohort.cohort import Cohort
from unfilled.estimators.base import Estimator
from unfilled.estimators.labelled import groups_of
from unfilled.features.fingerprint import digest
from unfilled.features.variable_types import RARE, Variable
from unfilled.models import registry
from unfilled.models.networks.autoencoding import fit_autoencoder
from unfilled.models.networks.fitted import restored
from unfilled.models.networks.rows import RowModel
from unfilled.models.validation import check_validation


class Autoencoder(TransformerMixin, Estimator):
    """Encodes a table with gaps, or events by their summaries. Only observed cells count in its loss.

    `model` is `"anynet"` (also `"auto"`), `"mlp"`, or a settings object such as `models.AnyNet(d_latent=2)`.
    The other arguments are those of `Classifier`.
    """

    model_: RowModel
    _fitted: Any

    def fit(self, X: Any, y: Any = None, *, X_val: Any = None, y_val: Any = None, groups: Any = None) -> Self:
        """Fit on all of `X`, stopping early by `X_val` if it is given. A column that `y` names is no input."""
        run, model = self._begin(), registry.resolve_unsupervised(self.model, "Autoencoder")
        layout, cohort = self._unsupervised(X, y, groups)
        validation = None if X_val is None else layout.cohort(X_val, "Autoencoder")
        given = [each for each in (cohort, validation) if each is not None]
        key = cache(lambda: self._key([layout.facts(), *map(digest, given)]))
        view, training = self._unsupervised_view(layout, cohort, groups_of(cohort, groups), key)
        if validation is not None:
            check_validation(validation, view)
        run = self._resumable(run, key, view)
        with self._threads():
            fitted = fit_autoencoder(model, view, cohort, validation, run)
        self._keep(model, layout, view, fitted, training)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The bottleneck, as (samples, d_latent)."""
        return self.embed(X).astype(np.float64, copy=False)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array([f"z{index}" for index in range(self.model_.d_latent)], dtype=object)

    def reconstruct(self, X: Any) -> Any:
        """What the decoders give for every cell, in the user's columns, units and categories.

        A pandas frame gives a pandas frame and a 2-D array an array; anything else gives a polars frame, whose
        columns for events are their summaries. A column that the model does not use is empty.
        """
        cohort = self._cohort(X)
        scaled, preparation = self._outputs(cohort).astype(np.float64), self._fitted.preparation
        decoded = {
            column.name: _in_units(column, preparation.scaling.apply(index, scaled[:, index], inverse=True))
            for index, column in enumerate(preparation.summaries.columns)
        }
        is_table = cohort.store.clock is None
        names = (self._layout.columns if is_table else ()) or decoded
        empty = pl.Series(dtype=pl.Float64).clear(len(cohort))
        frame = pl.DataFrame({name: decoded.get(name, empty) for name in names})
        if is_frame(X) and not self._layout.named:
            frame.columns = table_of(X, "X").columns
        if is_pandas(X):
            labels = {str(label).strip(): label for label in X.columns}
            return frame.to_pandas().set_index(X.index).rename(columns=labels)
        return frame.to_numpy() if is_table and not is_frame(X) and not isinstance(X, Cohort) else frame

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        self = super()._from_state(state)
        preparation = self.model_._restore_preparation(state["fitted"]["preparation"], self._view)
        self._fitted = restored(state["fitted"], preparation, lambda: self.model_._autoencoder(preparation))
        return self


def _in_units(column: Variable, values: np.ndarray) -> pl.Series:
    if not column.levels:
        return pl.Series(values)
    return cells.typed_losslessly(pl.Series(column.levels).replace(RARE, None)).gather(values.astype(int))
