"""The flags that set data aside for scoring."""

from dataclasses import dataclass
from typing import Annotated, Any

import unfilled as uf
from unfilled.cli.flags import flag
from unfilled.errors import InputError


@dataclass(frozen=True)
class Splitting:
    test_size: Annotated[float | None, flag("SHARE", "Hold out this share, to score on.")] = None
    after: Annotated[str | None, flag("WHEN", "Hold out the samples from this time on, to score on.")] = None
    gap: Annotated[str | None, flag("LENGTH", "Leave out the samples this long before --after.")] = None
    overlap: Annotated[str, flag("WHAT", '"allow" keeps a group on both sides of --after.')] = "drop"

    def is_scored(self, cv: int | None = None) -> bool:
        """Whether one way of scoring is asked for. Several are refused."""
        if (n_ways := sum(way is not None for way in (cv, self.test_size, self.after))) > 1:
            raise InputError("--cv, --test-size and --after are different ways to score a model. Give one.")
        return n_ways == 1

    def apply(self, cohort: Any, estimator: Any, y: Any) -> tuple[Any, Any]:
        """The samples to fit on, and those to score on or `None`."""
        test = None
        if self.test_size is not None:
            strata = _strata(estimator, cohort, y)
            cohort, test = cohort.split(self.test_size, stratify=strata, random_state=estimator.random_state)
        if self.after is not None or self.gap is not None or self.overlap != "drop":
            cohort, test = cohort.split(after=self.after, gap=self.gap, overlap=self.overlap)
        return cohort, test


def _strata(estimator: Any, cohort: Any, y: Any) -> Any:
    if isinstance(estimator, uf.Survival):
        return cohort.survival(**y)["event"]
    return y if isinstance(estimator, uf.Classifier) else None
