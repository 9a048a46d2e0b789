"""The public Python API, which docs/library.md describes. It is kept for ever, and no other Python name is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from fleetlog.actors.host.supported_system import must_be_linux
from fleetlog.actors.instance.locate import locate
from fleetlog.actors.operations.caller import Caller, open_own_caller
from fleetlog.actors.operations.chat.messages import send_message
from fleetlog.actors.operations.log_reading import read_log, record_as_dict
from fleetlog.actors.operations.runs.composing import SendOptions
from fleetlog.actors.operations.tasks.drafts import TaskDraft
from fleetlog.actors.operations.tasks.editing import add_task
from fleetlog.events.errors import Refused
from fleetlog.events.log.codec import encode

__all__ = ["Fleet", "Refused", "open_fleet"]


class Fleet:
    """An open instance, whose fleet may be up or down. `open_fleet` makes one."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller

    def send(self, agent: str, text: str, *, key: str | None = None, steer: bool = False) -> int:
        """Append a message, and return its seq. A repeated key stores nothing, and returns the first seq."""
        self._caller.refresh_settings()
        return send_message(self._caller, SendOptions(agent=agent, steer=steer), text, key)

    def add_task(self, title: str, *, agent: str | None = None, notes: str | None = None) -> str:
        """Put a task on the board, and return its id. With no agent, any takes it."""
        self._caller.refresh_settings()
        draft = TaskDraft(title=title, agent=msgspec.UNSET if agent is None else agent, notes=notes)
        return add_task(self._caller, draft, Path.cwd())

    def events(
        self, *, after: int = 0, types: Sequence[str] = (), streams: Sequence[str] = (), follow: bool = False
    ) -> Iterator[dict[str, Any]]:
        """The log's events after a seq, as `fleetlog log --format json` prints them."""
        for record in read_log(self._caller, _listed(types), _listed(streams), after, follow=follow):
            yield msgspec.json.decode(encode(record_as_dict(self._caller.log, record)))


@contextmanager
def open_fleet(root: str | PathLike[str] | None = None) -> Iterator[Fleet]:
    """The instance in a folder or, with none, the one that the `fleetlog` command would find."""
    must_be_linux()
    with open_own_caller(locate(None if root is None else Path(root))) as caller:
        yield Fleet(caller)


def _listed(names: Sequence[str]) -> Sequence[str]:
    """Take a lone string as one name, and not as a sequence of letters."""
    return [names] if isinstance(names, str) else names
