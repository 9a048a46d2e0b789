"""Amounts of money, any of which may be unknown."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypedDict

from msgspec import Struct


class CostFigures(TypedDict):
    """The keyword arguments that give a row its cost."""

    cost_usd: float | None
    billed_usd: float | None
    estimated_usd: float | None


class HasCost(Protocol):
    """Anything that has a cost's three figures."""

    @property
    def cost_usd(self) -> float | None: ...

    @property
    def billed_usd(self) -> float | None: ...

    @property
    def estimated_usd(self) -> float | None: ...


class RowWithCost(Struct, frozen=True, kw_only=True):
    """The base of rows that show a cost."""

    cost_usd: float | None
    billed_usd: float | None  # of that cost. A subscription covers the rest
    estimated_usd: float | None  # of that cost

    @property
    def cost(self) -> str:
        return format_cost(self.cost_usd, self.billed_usd, self.estimated_usd)


def format_usd(usd: float | None) -> str:
    """Format an amount in dollars, with four decimals below $1."""
    if usd is None:
        return "unknown"
    return f"${usd:,.4f}" if 0 < usd < 1 else f"${usd:,.2f}"


def format_cost(usd: float | None, billed_usd: float | None, estimated_usd: float | None) -> str:
    """Format a cost, with a mark if any of it is an estimate, and with what of it a subscription covers."""
    shown = f"{'~' if estimated_usd else ''}{format_usd(usd)}"
    if not usd or billed_usd is None or format_usd(billed_usd) == format_usd(usd):
        return shown
    return f"{shown} ({format_usd(billed_usd)} billed)" if billed_usd else f"{shown} notional"


def total_cost(rows: Sequence[HasCost]) -> CostFigures:
    """Sum some rows' costs. Beside rows that say how they were paid for, one that does not counts as billed."""
    billed = [row.cost_usd if row.billed_usd is None else row.billed_usd for row in rows]
    return CostFigures(
        cost_usd=sum_known(row.cost_usd for row in rows),
        billed_usd=sum_known(billed) if any(row.billed_usd is not None for row in rows) else None,
        estimated_usd=sum_known(row.estimated_usd for row in rows),
    )


def sum_known(costs: Iterable[float | None]) -> float | None:
    """Return the sum of the costs that are known, or None if none is."""
    known = [cost for cost in costs if cost is not None]
    return sum(known) if known else None
