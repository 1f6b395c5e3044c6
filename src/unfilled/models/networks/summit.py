"""The settings of SUMMIT."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from unfilled import rules
from unfilled.data.cohort.samples import CohortData
from unfilled.errors import InputError
from unfilled.features.imputed import Filled, Filler
from unfilled.features.scaling import METHODS
from unfilled.features.sequences.bins import Bins
from unfilled.features.sequences.tokens import Tokenizer
from unfilled.features.view import View
from unfilled.models.networks.base import NetworkModel
from unfilled.models.networks.fitted import Inputs
from unfilled.nn.heads import Predictor
from unfilled.nn.summit import embeddings
from unfilled.nn.summit.encoder import SummitEncoder
from unfilled.tasks.base import Targets, Task
from unfilled.training.schedule import TrainingSchedule, scaled_batch_size, scaled_epochs

PAPER_SPACE = {
    "d_model": [112, 128, 144, 160],
    "d_feedforward": list(range(64, 257, 16)),
    "learning_rate": [3e-3, 3e-4, 3e-5],
}
"""What the paper searches, for SUMMIT and for its Transformer."""


@dataclass(kw_only=True, repr=False, eq=False)
class Summit(NetworkModel):
    """SUMMIT with SCANE embeddings (Huang et al. 2024). The defaults are the paper's PhysioNet network.

    Args:
        d_model: The width of a token.
        d_feedforward: The width inside a layer's feed-forward block.
        n_heads: Attention heads; they must divide `d_model`.
        n_layers: Transformer layers.
        down_factor: The head narrows `d_model` by this factor.
        bias: Embed a value as x u + b and not x u, so that one at its mean still names its variable.
        embedding: `"scane"`, or one of the paper's ablations: the variable as an `"index"` or `"onehot"`, joined
            with the value through a linear (`"-concat"`) or a dense (`"-fusion"`) layer.
        impute: `"mean"` is the paper's ablation: empty cells take the training mean or mode, and none is masked.
        mask_every_layer: Keep empty cells from being attended to in every layer, not only the first.
        scaling: `"zscore"` ignores far outliers; `"quantile"` maps ranks to normal quantiles;
            `"minmax"` maps to 0 and 1.
        category_embedding: `"level"` gives each level its own vector; `"code"` multiplies one vector by
            the level's position from 1, as in the paper. Numbers are in their order, and words by the alphabet.
        category_summary: A bin holds a category's `"mode"` or its `"last"` level.
        dropout: Dropout inside the feed-forward block.
        head_dropout: Dropout inside the head.
        hide: The share of observed cells that each training step hides.
        focal_gamma: The exponent of the focal loss; 0 gives cross-entropy.
        schedule: `"short"`, or `"paper"`: a constant rate for up to 500 epochs, with a check every 5, until 30
            bring no better AUPRC or AUROC. `Summit.paper()` also sets the paper's rate and batch.
        learning_rate: The highest rate of the schedule.
        embedding_learning_rate: The same for SCANE's vectors, which start far larger than other weights.
        weight_decay: AdamW's decay.
        batch_size: By default 64, and fewer on small data.
        mixed_precision: Train with matrix products in bfloat16. By default, on a CUDA GPU that has it.
    """

    d_model: int = 144
    d_feedforward: int = 144
    n_heads: int = 1
    n_layers: int = 1
    down_factor: int = 2
    bias: bool = False
    embedding: str = "scane"
    impute: str | None = None
    mask_every_layer: bool = False
    scaling: str = "zscore"
    category_embedding: str = "level"
    category_summary: str = "mode"
    dropout: float = 0.1
    head_dropout: float = 0.45
    hide: float = 0.2
    focal_gamma: float = 2.0
    schedule: str = "short"
    learning_rate: float = 1e-3
    embedding_learning_rate: float = 0.03
    weight_decay: float = 0.05
    batch_size: int | None = None
    mixed_precision: bool | None = None

    _rules: ClassVar[dict[str, rules.Rule]] = NetworkModel._rules | {
        **dict.fromkeys(["d_model", "d_feedforward", "down_factor"], rules.COUNT),
        **dict.fromkeys(["bias", "mask_every_layer"], rules.FLAG),
        **dict.fromkeys(["dropout", "head_dropout"], rules.SHARE),
        "embedding_learning_rate": rules.POSITIVE,
        "mixed_precision": rules.FLAG.or_none(),
        **rules.LAYERS,
        "embedding": rules.one_of("scane", *embeddings.KINDS),
        "impute": rules.one_of("mean").or_none(),
        "schedule": rules.one_of("short", "paper"),
        "scaling": rules.one_of(*METHODS),
        "category_embedding": rules.one_of("level", "code"),
        "category_summary": rules.one_of("mode", "last"),
    }
    _space: ClassVar[dict[str, Any]] = PAPER_SPACE | {
        "n_heads": [1, 2],
        "n_layers": [1, 2, 4, 8],
        "down_factor": [2, 4, 6, 8],
    }

    @classmethod
    def paper(cls, **settings: Any) -> Self:
        """The paper's training: Adam at 3e-5 on batches of 256. On PhysioNet 2012 it takes an hour on a CPU."""
        rate = settings.get("learning_rate", 3e-5)
        model = cls(schedule="paper", weight_decay=0.0, batch_size=256, hide=0.1)
        return model.set_params(**{"learning_rate": rate, "embedding_learning_rate": rate} | settings)

    def _check(self) -> None:
        super()._check()
        if self.bias and self.embedding != "scane":
            raise InputError('bias=True belongs to embedding="scane". Change either.')
        if self.impute and (
            self.bias or self.mask_every_layer or self.embedding != "scane" or self.scaling == "minmax"
        ):
            raise InputError(
                "Imputing masks nothing and needs a mean to embed as 0. Leave out impute, or bias, embedding, "
                'mask_every_layer and scaling="minmax".'
            )

    @property
    def _imputes(self) -> bool:
        return self.impute is not None

    def _prepare(self, cohort: CohortData, view: View, step: Any) -> tuple[Tokenizer | Filler, Inputs]:
        bins = Bins.fit(cohort, view.window, view.vocabulary, step)
        mode = self.category_summary == "mode"
        by_level = self.category_embedding == "level"
        tokenizer, tokens = Tokenizer.fit_transform(
            cohort, bins, view.vocabulary, scaling=self.scaling, mode=mode, by_level=by_level
        )
        if not self.impute:
            return tokenizer, tokens
        filler = Filler.fit(tokenizer, tokens)
        return filler, Filled(filler, tokens)

    def _restore_preparation(self, state: dict[str, Any], view: View) -> Tokenizer | Filler:
        return (Filler if self.impute else Tokenizer).from_state(state, view.window, view.vocabulary)

    def _predictor(self, preparation: Tokenizer | Filler, d_out: int) -> Predictor:
        tokenizer = preparation.tokenizer if isinstance(preparation, Filler) else preparation
        sizes = self._settings("d_model", "d_feedforward", "n_heads", "n_layers", "dropout")
        encoder = SummitEncoder(
            n_rows=int(tokenizer.first_rows[-1]),
            n_variables=tokenizer.n_variables,
            n_bins=tokenizer.bins.count,
            n_masked=0 if self.impute else self.n_layers if self.mask_every_layer else 1,
            **sizes | self._settings("bias", "embedding", "mixed_precision"),
        )
        d_hidden = max(self.d_model // self.down_factor, 1)
        return Predictor(
            encoder, d_in=self.d_model, d_hidden=d_hidden, d_out=d_out, dropout=self.head_dropout
        )

    def _schedule(self, n_samples: int) -> TrainingSchedule:
        batch_size = self.batch_size or scaled_batch_size(n_samples, 64, fewest=16)
        n_epochs = scaled_epochs(n_samples, batch_size, usual=16, fewest_steps=300, most_steps=10_000)
        factors = {"encoder.scane.": self.embedding_learning_rate / self.learning_rate}
        schedule = TrainingSchedule(n_epochs, batch_size, self.learning_rate, self.weight_decay, factors)
        if self.schedule == "short":
            return schedule
        return replace(schedule, n_epochs=500, warm_up=0.0, final_rate=1.0, averaged=0.0, rhythm=(5, 30))

    def _criterion(self, task: Task, outputs: np.ndarray, targets: Targets, records: np.ndarray) -> float:
        """The loss or, on the paper's schedule, a number that falls when the AUPRC or the AUROC passes its best."""
        scores = task.scores(outputs, targets) if self.schedule == "paper" else {}
        if "auprc" not in scores:
            return task.held_out_loss(outputs, targets)
        return float(2 - np.fmax(records, [scores["auprc"], scores["auroc"]], out=records).sum())
