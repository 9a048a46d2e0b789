"""The runners' sessions that a redaction must erase, since each has its own copy of the text and could repeat it."""

from collections import defaultdict

from fleetlog.events.event import Event
from fleetlog.events.runs import RunFinished, RunStarted, RunStepEvent
from fleetlog.events.sessions import ModelPrompted, SessionLinesSaved
from fleetlog.events.text import Text


class AffectedSessions:
    """The runs that have read a text, or have resumed the session of one that has. It is given each event in order."""

    def __init__(self) -> None:
        self._readers: set[str] = set()
        self._resumers: set[str] = set()
        self._parts: dict[str, list[tuple[int, str, Text]]] = defaultdict(list)
        self._workdirs: dict[str, str] = {}

    @property
    def runs(self) -> set[str]:
        return self._readers | self._resumers

    @property
    def workdirs(self) -> set[str]:
        return {self._workdirs[run] for run in self.runs if run in self._workdirs}

    def parts(self) -> list[tuple[int, str, Text]]:
        """Return what these runs have added to their sessions, each with its event's seq and type."""
        return [part for run in self.runs for part in self._parts[run]]

    def note(self, seq: int, event: Event, *, has_the_text: bool) -> None:
        if has_the_text and isinstance(event, RunStarted | RunStepEvent | RunFinished):
            self._readers.add(event.run)
        match event:
            case RunStarted(run=run, continues=earlier):
                self._workdirs[run] = event.workdir
                if earlier in self._readers or earlier in self._resumers:
                    self._resumers.add(run)
            case SessionLinesSaved(run=run, lines=text) | ModelPrompted(run=run, text=text):
                self._parts[run].append((seq, event.type, text))
            case RunFinished(run=run, session=session) if session and session.begins:
                self._resumers.discard(run)  # it gave that session up
