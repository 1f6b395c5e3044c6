"""What each column of a source is for. A model keeps this, so later files need no keywords."""

from dataclasses import asdict, dataclass
from typing import Any

Anchor = str | float | tuple[str, str | float]


@dataclass(frozen=True)
class Roles:
    """The reader keywords that a model keeps."""

    id: str | None = None
    time: str | None = None
    variable: str | None = None
    value: str | None = None
    start: Anchor | None = None
    end: Anchor | None = None
    at_risk: tuple[str, ...] = ()
    group: str | None = None
    outcomes: tuple[str, ...] = ()
    include: tuple[str, ...] | None = None
    exclude: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    """The columns of the main table at fit, which name those of a later file without a header."""
    time_format: str | None = None
    decimal: str | None = None
    """These two settle only what a later file leaves open."""

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Roles":
        fields: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in state.items()}
        return cls(**fields)
