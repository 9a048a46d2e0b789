"""Amounts of money, any of which may be unknown."""

from collections.abc import Iterable


def format_usd(usd: float | None) -> str:
    """Format an amount in dollars, with four decimals below $1."""
    if usd is None:
        return "unknown"
    return f"${usd:,.4f}" if 0 < usd < 1 else f"${usd:,.2f}"


def sum_known(costs: Iterable[float | None]) -> float | None:
    """Return the sum of the costs that are known, or None if none is."""
    known = [cost for cost in costs if cost is not None]
    return sum(known) if known else None
