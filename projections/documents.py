"""What a search can find: the document that an event makes, and the text in which it is looked for."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct

from fleetlog.events import linear, messages, runs, tasks, transcripts
from fleetlog.events.changes import ChangeSentBack
from fleetlog.events.event import Event
from fleetlog.events.facts import FactWritten
from fleetlog.events.log.protocol import EventLog, record_at
from fleetlog.events.rules.parsing.tool_calls import parse_arguments, subject_of
from fleetlog.events.text import Text
from fleetlog.events.vault import IN_VAULT, VaultFileRecorded
from fleetlog.events.workflows import ProjectCheckFinished

DocumentKind = Literal["message", "task", "reply", "error", "command", "file", "fact", "note"]
Message = (
    messages.MessageReceived
    | messages.MessageReplied
    | messages.MessagePosted
    | messages.MessageImported
    | transcripts.TranscriptMessage
)


class SearchDocument(Struct, gc=False):
    """The part of an event that a search covers, and what it belongs to."""

    kind: DocumentKind
    texts: tuple[Text | None, ...]
    subject: str | None = None  # a run, a task, a fact, a note's path or a transcript's stream
    agent: str | None = None
    private: bool = False
    project: str | None = None
    tool: str | None = None  # whose arguments its text is
    replaces: bool = False  # the earlier ones of its subject that have this too

    def content(self, log: EventLog) -> str | None:
        """Return its text, or None if all of that is erased."""
        return next(contents_of(log, [self]))


def contents_of(log: EventLog, documents: Sequence[SearchDocument]) -> Iterator[str | None]:
    """Yield the content of each document, from one read of the log."""
    read = iter(log.bodies([text for document in documents for text in document.texts if text]))
    for document in documents:
        bodies = [body for text in document.texts if text and (body := next(read)) is not None]
        whole = b"\n".join(bodies).decode(errors="replace") if bodies else None
        yield f"{document.tool} {subject_of(parse_arguments(whole))}" if document.tool and whole else whole


def role_of(message: Message) -> str:
    if isinstance(message, messages.MessageImported | transcripts.TranscriptMessage):
        return message.role
    return "assistant" if isinstance(message, messages.MessageReplied | messages.MessagePosted) else "user"


def document_of(log: EventLog, event: Event) -> SearchDocument | None:
    """Return an event's document, if it has one."""
    if isinstance(event, transcripts.TranscriptStep):
        if found := _of_transcript(event):
            found.subject, found.agent, found.private, found.project = event.stream, event.agent, True, event.project
        return found
    if isinstance(event, Message):
        if getattr(event, "along_with", None):
            return None
        return SearchDocument("message", (event.text,), getattr(event, "run", None), event.agent, event.private)
    if isinstance(event, runs.RunStepEvent | runs.RunFinished):
        return _of_run(log, event)
    return _of_task(event) or _of_knowledge(event)


def _of_transcript(event: transcripts.TranscriptStep) -> SearchDocument | None:
    match event:
        case transcripts.TranscriptMessage():
            return SearchDocument("message", (event.text,))
        case transcripts.TranscriptToolCalled():
            return SearchDocument("command", (event.arguments,), tool=event.name)
        case transcripts.TranscriptToolReturned(is_error=True):
            return SearchDocument("error", (event.output,))
        case transcripts.TranscriptFileEdited():
            return SearchDocument("file", (event.path,))
    return None


def _of_run(log: EventLog, event: runs.RunStepEvent | runs.RunFinished) -> SearchDocument | None:
    match event:
        case runs.ToolCalled():
            found = SearchDocument("command", (event.arguments,), tool=event.name)
        case runs.ToolReturned(is_error=True, output=text) | runs.RunFinished(error=Text() as text):
            found = SearchDocument("error", (text,))
        case ProjectCheckFinished(passed=False, at_base=False):
            found = SearchDocument("error", (event.command, event.output))
        case runs.RunDiffRecorded(files=Text() as files):
            found = SearchDocument("file", (files,))
        case runs.RunFinished(reply=Text() as reply):
            found = SearchDocument("reply", (reply,))
        case _:
            return None
    seq = runs.trigger_seq(event.run)
    trigger = record.event if seq and (record := record_at(log, seq)) else None
    if found.kind == "reply" and not isinstance(trigger, tasks.JobAssigned):  # that is a message too
        return None
    found.subject, found.agent = event.run, getattr(trigger, "agent", None)
    found.private = getattr(trigger, "private", not isinstance(trigger, tasks.JobAssigned))
    return found


def _of_task(event: Event) -> SearchDocument | None:
    match event:
        case tasks.TaskAdded(spec=spec) | tasks.TaskUpdated(spec=spec):
            texts = spec.title, spec.notes
            return SearchDocument("task", texts, event.task, spec.list, project=spec.project, replaces=True)
        case linear.IssueSeen(details=details) | linear.IssueEdited(details=details):
            return SearchDocument("task", (details.title, details.description), event.task, replaces=True)
        case linear.IssueCommented():
            return SearchDocument("task", (event.comment.text,), event.task)
        case tasks.TaskTold(text=text) | tasks.TaskAsked(question=text) | ChangeSentBack(comment=text):
            return SearchDocument("task", (text,), event.task, getattr(event, "agent", None))
    return None


def _of_knowledge(event: Event) -> SearchDocument | None:
    match event:
        case FactWritten():
            return SearchDocument("fact", (event.title, event.content), event.fact, event.agent)
        case VaultFileRecorded(path=path, text=Text() as text) if path.startswith(IN_VAULT):
            return SearchDocument("note", (text,), path.removeprefix(IN_VAULT))
    return None
