"""The settings of SUMMIT."""

from dataclasses import dataclass
from typing import Any, ClassVar

from unfilled.data.bins import Bins
from unfilled.data.cohort import Cohort
from unfilled.data.scaling import METHODS
from unfilled.data.tokens import Tokenizer, Tokens
from unfilled.errors import InputError
from unfilled.models import rules
from unfilled.models.base import View
from unfilled.models.network import NetworkModel
from unfilled.nn.heads import Predictor
from unfilled.nn.summit import SummitEncoder
from unfilled.training.schedule import Schedule, scaled_batch_size, scaled_epochs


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
        mask_every_layer: Keep empty cells from being attended to in every layer, not only the first.
        scaling: `"zscore"` ignores far outliers; `"quantile"` maps ranks to normal quantiles;
            `"minmax"` maps to 0 and 1.
        category_embedding: `"level"` gives each level its own vector; `"code"` multiplies one vector by
            the level's number, as in the paper.
        category_summary: A bin holds a category's `"mode"` or its `"last"` level.
        dropout: Dropout inside the feed-forward block.
        head_dropout: Dropout inside the head.
        hide: The share of observed cells that each training step hides.
        focal_gamma: The exponent of the focal loss; 0 gives cross-entropy.
        learning_rate: The highest rate of the schedule.
        embedding_learning_rate: The same for SCANE's vectors, which start far larger than other weights.
        weight_decay: AdamW's decay.
        batch_size: By default 64, and fewer on small data.
    """

    d_model: int = 144
    d_feedforward: int = 144
    n_heads: int = 1
    n_layers: int = 1
    down_factor: int = 2
    bias: bool = False
    mask_every_layer: bool = False
    scaling: str = "zscore"
    category_embedding: str = "level"
    category_summary: str = "mode"
    dropout: float = 0.1
    head_dropout: float = 0.45
    hide: float = 0.2
    focal_gamma: float = 2.0
    learning_rate: float = 1e-3
    embedding_learning_rate: float = 0.03
    weight_decay: float = 0.05
    batch_size: int | None = None

    _rules: ClassVar[dict[str, rules.Rule]] = NetworkModel._rules | {
        **dict.fromkeys(["d_model", "d_feedforward", "n_heads", "down_factor"], rules.COUNT),
        **dict.fromkeys(["bias", "mask_every_layer"], rules.FLAG),
        **dict.fromkeys(["dropout", "head_dropout"], rules.SHARE),
        "embedding_learning_rate": rules.POSITIVE,
        "n_layers": rules.between(1, 256),
        "scaling": rules.one_of(*METHODS),
        "category_embedding": rules.one_of("level", "code"),
        "category_summary": rules.one_of("mode", "last"),
    }

    def _check(self) -> None:
        super()._check()
        if self.d_model % self.n_heads:
            raise InputError(f"n_heads={self.n_heads} does not divide d_model={self.d_model}. Change either.")

    def _prepare(self, cohort: Cohort, view: View, step: Any) -> tuple[Tokenizer, Tokens]:
        return Tokenizer.fit_transform(
            cohort,
            Bins.fit(cohort, view.window, view.vocabulary, step),
            view.vocabulary,
            scaling=self.scaling,
            mode=self.category_summary == "mode",
            by_level=self.category_embedding == "level",
        )

    def _restore_preparation(self, state: dict[str, Any], view: View) -> Tokenizer:
        return Tokenizer.from_state(state, view.window, view.vocabulary)

    def _predictor(self, preparation: Tokenizer, d_out: int) -> Predictor:
        encoder = SummitEncoder(
            n_rows=int(preparation.first_rows[-1]),
            n_variables=preparation.n_variables,
            n_bins=preparation.bins.count,
            d_model=self.d_model,
            d_feedforward=self.d_feedforward,
            n_heads=self.n_heads,
            n_layers=self.n_layers,
            dropout=self.dropout,
            bias=self.bias,
            mask_every_layer=self.mask_every_layer,
        )
        d_hidden = max(self.d_model // self.down_factor, 1)
        return Predictor(
            encoder, d_in=self.d_model, d_hidden=d_hidden, d_out=d_out, dropout=self.head_dropout
        )

    def _schedule(self, n_samples: int) -> Schedule:
        batch_size = self.batch_size or scaled_batch_size(n_samples, 64, fewest=16)
        n_epochs = scaled_epochs(n_samples, batch_size, usual=16, fewest_steps=300, most_steps=10_000)
        factors = {"encoder.scane.": self.embedding_learning_rate / self.learning_rate}
        return Schedule(n_epochs, batch_size, self.learning_rate, self.weight_decay, factors)
