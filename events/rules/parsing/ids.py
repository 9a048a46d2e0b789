"""Ids such as F-7, as people type them."""


def normalise_id(letter: str, typed: str) -> str:
    """Normalise a typed id: `f-7`, `F7` and `7` all mean F-7."""
    return f"{letter}-{typed.strip().upper().removeprefix(letter).removeprefix('-')}"
