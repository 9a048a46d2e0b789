"""What every screen says after an undo."""

from collections.abc import Sequence

from fleetlog.events.text import first_few


def with_staged_warning(notice: str, staged: Sequence[str]) -> str:
    """Add a warning to an undo's notice if git's index still differs for some of its files."""
    if not staged:
        return notice
    return (
        f"{notice} Git still has changes to {first_few(staged)} staged, which your next commit would"
        " take. `git add` on those files stages them as they are now."
    )
