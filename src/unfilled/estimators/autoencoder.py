"""`Autoencoder`: a short vector for each sample, and the way back to its values."""

from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import polars as pl
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from unfilled.data.cells import cells
from unfilled.data.cells.frames import is_frame, is_pandas, table_of
from unfilled.data.cohort.cohort import Cohort
from unfilled.estimators.base import Estimator, trained
from unfilled.estimators.inputs import Layout
from unfilled.estimators.labelled import unlabelled_data
from unfilled.estimators.record import TrainingRecord
from unfilled.estimators.setup import FitSetup
from unfilled.estimators.trained import Trained
from unfilled.features.fingerprint import digest
from unfilled.features.variable_types import RARE, Variable
from unfilled.features.view import View
from unfilled.models import registry
from unfilled.models.validation import check_validation
from unfilled.threads import threads

if TYPE_CHECKING:
    from unfilled.models.networks.rows import RowModel


class Autoencoder(TransformerMixin, Estimator[Trained]):
    """Encodes a table with gaps, or events by their summaries. Only observed cells count in its loss.

    `model` is `"anynet"` (also `"auto"`), `"mlp"`, or a settings object such as `models.AnyNet(d_latent=2)`.
    The other arguments are those of `Classifier`.

    Examples:
        >>> import unfilled as uf
        >>> table = uf.datasets.simulate(100).static.drop("patient")
        >>> model = uf.Autoencoder(uf.models.AnyNet(d_latent=2), max_epochs=2, random_state=0).fit(table)
        >>> model.transform(table).shape, model.reconstruct(table).columns
        ((100, 2), ['age', 'sex', 'smoker'])
    """

    model_: "RowModel"

    def fit(self, X: Any, y: Any = None, *, X_val: Any = None, y_val: Any = None, groups: Any = None) -> Self:
        """Fit on all of `X`, stopping early by `X_val` if it is given. A column that `y` names is no input."""
        from unfilled.models.networks.autoencoding import fit_autoencoder

        run = self._begin()
        model = registry.resolve_unsupervised(self.model, "Autoencoder")
        layout, cohort, groups = unlabelled_data(X, y, groups)
        validation = None if X_val is None else layout.cohort(X_val, "Autoencoder")
        given = [each for each in (cohort, validation) if each is not None]
        setup = FitSetup(self, layout, lambda: [layout.facts(), *map(digest, given)])
        view, record = setup.without_outcome(cohort, groups)
        if validation is not None:
            check_validation(validation, view)
        with threads(self.n_jobs):
            fitted = fit_autoencoder(model, view, cohort, validation, setup.resumable(run, view, model))
        return self._keep(Trained(model=model, layout=layout, view=view, fitted=fitted, record=record))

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
        own = trained(self)
        cohort = own.cohort(X)
        scaled = own.outputs(cohort).astype(np.float64)
        preparation = cast(Any, own.fitted).preparation
        decoded = {
            column.name: _in_units(column, preparation.scaling.apply(index, scaled[:, index], inverse=True))
            for index, column in enumerate(preparation.summaries.columns)
        }
        is_table = cohort.store.clock is None
        names = (own.layout.columns if is_table else ()) or decoded
        empty = pl.Series(dtype=pl.Float64).clear(len(cohort))
        frame = pl.DataFrame({name: decoded.get(name, empty) for name in names})
        if is_frame(X) and not own.layout.named:
            frame.columns = table_of(X, "X").columns
        if is_pandas(X):
            labels = {str(label).strip(): label for label in X.columns}
            return frame.to_pandas().set_index(X.index).rename(columns=labels)
        return frame.to_numpy() if is_table and not is_frame(X) and not isinstance(X, Cohort) else frame

    def _restored(self, state: dict[str, Any], layout: Layout, view: View) -> Trained:
        from unfilled.models.networks.autoencoding import restore_autoencoder

        fitted = restore_autoencoder(self.model_, state["fitted"], view)
        record = TrainingRecord(**state["training"])
        return Trained(model=self.model_, layout=layout, view=view, fitted=fitted, record=record)


def _in_units(column: Variable, values: np.ndarray) -> pl.Series:
    if not column.levels:
        return pl.Series(values)
    return cells.typed_losslessly(pl.Series(column.levels).replace(RARE, None)).gather(values.astype(int))
