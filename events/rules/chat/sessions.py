"""Which runs make up the session of each conversation and task, and when it is worth resuming."""

from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct, field

from fleetlog.events.event import Event, Record
from fleetlog.events.runs import ModelAnswered, RunFinished, RunStarted, SessionProgress, ToolReturned
from fleetlog.events.sessions import ModelPrompted, SessionLinesSaved
from fleetlog.events.settings import HistorySettings
from fleetlog.events.text import Text

# Every turn reads the whole session from the log, and a CLI's file goes on growing after it has compacted.
_MOST_RUNS = 500
_MOST_BYTES = 32 * 2**20
_TASKS_KEPT = 100
_RUNS_RECALLED = 5
_TASK = "task/"  # no conversation's name has a slash


def task_thread(task: str) -> str:
    """Return the name under which a task's sessions are kept, as a conversation's are under its own."""
    return f"{_TASK}{task}"


class RunnerSession(Struct):
    """One runner's session in a conversation or a task."""

    runs: list[str]
    started: int  # the seq at which the last of them began
    used: datetime
    workdir: str
    system: tuple[Text, ...]  # the last system prompt that it was given
    context_tokens: int = 0
    size: int = 0

    def is_worth_resuming(self, settings: HistorySettings, now: datetime) -> bool:
        """Whether to go on in it. Once the provider's cache is cold, all of a large one would be paid for again."""
        is_cold = now - self.used > settings.cold_after
        is_large = self.context_tokens > settings.large_tokens
        return not (is_cold and is_large) and len(self.runs) < _MOST_RUNS and self.size < _MOST_BYTES


class OpenRun(Struct, frozen=True):
    """A run that has started, with the conversation or task that it belongs to."""

    thread: str
    seq: int
    started: RunStarted


class AgentSessions(Struct):
    """One agent's sessions, by conversation or task and then by runner."""

    threads: dict[str, dict[str, RunnerSession]] = field(default_factory=dict)
    task_runs: dict[str, list[tuple[int, str]]] = field(default_factory=dict)  # the latest, each with its first seq
    open: dict[str, OpenRun] = field(default_factory=dict)

    def of(self, thread: str, runner: str) -> RunnerSession | None:
        return self.threads.get(thread, {}).get(runner)

    def begin(self, thread: str, seq: int, started: RunStarted) -> None:
        self.open[started.run] = OpenRun(thread, seq, started)
        if thread.startswith(_TASK):
            self.task_runs[thread] = [*self.task_runs.pop(thread, []), (seq, started.run)][-_RUNS_RECALLED:]
            if len(self.task_runs) > _TASKS_KEPT:
                self.end_all(next(iter(self.task_runs)))

    def finish(self, record: Record, finished: RunFinished) -> bool:
        """Add a run to its session, and return whether it has a part in one."""
        run, progress = self.open.pop(finished.run, None), finished.session
        if not run or not progress:
            return False
        started = run.started
        earlier = None if progress.begins else self.of(run.thread, started.runner)
        self.threads.setdefault(run.thread, {})[started.runner] = RunnerSession(
            runs=[*(earlier.runs if earlier else ()), started.run],
            started=run.seq,
            used=record.time,
            workdir=started.workdir,
            system=started.prompt.system,
            context_tokens=progress.context_tokens or (earlier.context_tokens if earlier else 0),
            size=progress.size + (earlier.size if earlier else 0),
        )
        return True

    def end_all(self, thread: str) -> None:
        """End a thread's sessions, with that of a run which is still open."""
        self.threads.pop(thread, None)
        self.task_runs.pop(thread, None)
        self.open = {name: run for name, run in self.open.items() if run.thread != thread}


def progress_after(progress: SessionProgress | None, steps: Iterable[Event]) -> SessionProgress | None:
    """Return what a run has added to its session, given more of its steps. None while it has added nothing."""
    for step in steps:
        known = progress or SessionProgress()
        match step:
            case SessionLinesSaved(first=first, lines=lines, context_tokens=tokens):
                size = lines.size + (known.size if first else 0)
                progress = SessionProgress(known.begins or not first, tokens or known.context_tokens, size)
            case ModelPrompted(begins=begins, text=text):
                progress = SessionProgress(begins, size=text.size)
            case ModelAnswered(context_tokens=tokens, parts=parts) if progress:
                size = known.size + sum(part.text.size for part in parts)
                progress = SessionProgress(known.begins, tokens or known.context_tokens, size)
            case ToolReturned(output=output) if progress:
                progress = SessionProgress(known.begins, known.context_tokens, known.size + output.size)
    return progress
