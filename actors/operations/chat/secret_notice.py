"""What a sender is told when a secret in their text was masked."""

from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.log.masking import MASK
from fleetlog.events.text import Text


def secret_notice(fleet: OpenInstance, *texts: str | Text | None, agent: str | None = None) -> str | None:
    """Say that these texts lose a secret on their way into the log, and how to grant one. None if they do not."""
    bodies = ((Text.of(text) if isinstance(text, str) else text).body for text in texts if text)
    if all(fleet.log.masker.mask_bytes(body) == body for body in bodies if body):
        return None
    return (
        f"A secret in that was replaced by {MASK}, so it is not stored and no agent sees it. To grant one, add"
        f" NAME=value to .env and run `fleetlog config set agents.{agent or 'AGENT'}.env.NAME '${{NAME}}'`."
    )
