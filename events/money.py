"""An amount in a sentence or a table."""


def money(usd: float | None) -> str:
    if usd is None:
        return "unknown"
    return f"${usd:,.4f}" if 0 < usd < 1 else f"${usd:,.2f}"
