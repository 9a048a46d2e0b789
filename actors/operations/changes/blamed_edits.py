"""What `blame` says of a line's author, and the edits of the operator's own sessions, which can be one."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path

from msgspec import Struct

from fleetlog.actors.host.patches import FilePatch, parse_diff
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.principal import OPERATOR
from fleetlog.actors.operations.runs.transcripts import Transcript, origin_of, transcript_in, usage_in
from fleetlog.actors.operations.tasks.change_rows import ChangeRow
from fleetlog.actors.operations.views import query_views
from fleetlog.events import transcripts
from fleetlog.events.event import Record
from fleetlog.events.log.protocol import EventLog, read_string, record_at
from fleetlog.events.money import RowWithCost
from fleetlog.projections.transcripts import TranscriptEditsQuery


class BlamedRun(RowWithCost, frozen=True, kw_only=True):
    """A run, or a turn of one of the operator's own sessions, that wrote some of a file's lines."""

    run: str  # for a turn, the transcript's id by way of its prompt
    agent: str
    runner: str
    model: str | None
    time: datetime
    task: str | None
    message: int | None  # its seq
    asked_by: str | None
    asked: str  # the task's title, or the message
    comments: list[str]  # of the reviewer's, which this run answered
    review: ChangeRow | None


class OwnEdit(Struct, frozen=True):
    """An edit that one of the operator's own sessions made."""

    transcript: Transcript
    record: Record
    time: datetime
    patch: FilePatch


def own_edits(caller: Caller, files: Sequence[Path]) -> Iterator[OwnEdit]:
    """Yield the edits of these files, if the caller may know of them."""
    log = caller.log

    @cache
    def read(stream: str) -> tuple[Transcript | None, set[str]]:
        found = transcript_in(log, stream)
        results = (
            step for step in (found.steps if found else ()) if isinstance(step, transcripts.TranscriptToolReturned)
        )
        return found, {result.call for result in results if result.is_error}

    for seq in query_views(caller, TranscriptEditsQuery(list(map(str, files)))) if caller.reads_transcripts else ():
        record = record_at(log, seq)
        if record and isinstance(edit := record.event, transcripts.TranscriptFileEdited):
            transcript, failed = read(record.stream)
            if transcript and edit.call not in failed:
                patches = parse_diff(read_string(log, edit.diff))
                yield from (OwnEdit(transcript, record, edit.occurred_at, patch) for patch in patches)


def describe_edit(log: EventLog, edit: OwnEdit) -> BlamedRun:
    _, turn = origin_of(log, edit.transcript, edit.record)
    steps = [each.event for each in turn if isinstance(each.event, transcripts.TranscriptStep)]
    prompt = steps[0]
    counts = (step for step in edit.transcript.steps if isinstance(step, transcripts.TranscriptUsageCounted))
    nearest = min(counts, key=lambda step: abs(step.occurred_at - edit.time), default=None)
    return BlamedRun(
        run=transcripts.transcript_id(turn[0].seq),
        agent=prompt.agent,
        runner=prompt.cli,
        model=nearest.model if nearest else None,
        time=prompt.occurred_at,
        **usage_in(steps).figures,
        task=None,
        message=turn[0].seq,
        asked_by=OPERATOR,
        asked=read_string(log, prompt.text) if isinstance(prompt, transcripts.TranscriptMessage) else "",
        comments=[],
        review=None,
    )
