"""What a run is told. A prompt is put together from references, so no text is read or copied."""

from collections.abc import Sequence
from datetime import datetime, tzinfo

from msgspec import Struct

from fleetlog.events.rules.chat.inbox import HistoryMessage, Turn
from fleetlog.events.rules.fleet.configuration import PromptFiles, layers
from fleetlog.events.rules.tasks.board import Task
from fleetlog.events.rules.tasks.issue_state import Issue
from fleetlog.events.rules.tasks.workflow_state import Workflow
from fleetlog.events.runs import Outcome, Prompt, run_id
from fleetlog.events.settings import HistorySettings, Mode
from fleetlog.events.text import GAP, Text

# Low for English, about right for code and for Chinese, so that the estimate errs towards fitting.
BYTES_A_TOKEN = 3


class PromptTemplates(Struct, frozen=True, forbid_unknown_fields=True):
    """The sentences that Fleetlog itself puts in a prompt."""

    identity: str
    history: str
    trimmed: str
    theirs: str
    unanswered: str
    begun: str
    yours: str
    interrupted: str
    failed_over: str
    message: str
    telegram: str
    teammates: str
    quote: str
    attached: str
    signals: str
    files: str
    trouble: str
    task: str
    issue_signals: str
    worktree: str
    issue: str
    comments: str
    guide: str
    command: str
    plan: str
    contained: str
    duties: dict[str, str]


def system_prompt(wording: PromptTemplates, agent: str, files: PromptFiles) -> tuple[Text, ...]:
    parts = [Text.of(wording.identity.format(agent=agent)), GAP]
    for layer in layers(agent):
        text = next((files.texts[path] for path in layer if path in files.texts), None)
        if text and text.size:
            parts += [text, GAP]
    return tuple(parts)


def surroundings(wording: PromptTemplates, guide: Text | None, mode: Mode | None) -> list[Text]:
    """What the system prompt ends with."""
    rules = {"plan": wording.plan, "contained": wording.contained}.get(mode or "")
    return [*([Text.of(wording.guide), guide, GAP] if guide else []), *([Text.of(rules)] if rules else [])]


def recent(lines: Sequence[HistoryMessage], settings: HistorySettings, now: datetime) -> Sequence[HistoryMessage]:
    in_window = sum(line.time >= now - settings.window for line in lines)
    count = min(max(in_window, settings.min_messages), settings.max_messages)
    return lines[max(len(lines) - count, 0) :]


def message_prompt(
    wording: PromptTemplates,
    system: tuple[Text, ...],
    history: Sequence[HistoryMessage],
    turn: Turn,
    zone: tzinfo,
    context_tokens: int,
    team: Sequence[str] = (),
) -> tuple[Prompt, int]:
    """The prompt, and how many messages of the history had to go. The persona and the message itself always stay."""
    heading = wording.message.format(by=turn.by, time=clock_time(turn.time, zone))
    ending = [*earlier_attempt(wording, turn.last), *_setting(wording, turn, team), Text.of(heading), turn.message.text]
    entries = [
        [_label(wording, line), line.text, GAP, *_attached(wording, line.seq, line.attached), *_begun(wording, line)]
        for line in history
    ]
    room = context_tokens * BYTES_A_TOKEN - _size([*system, *ending]) - len(wording.history + wording.trimmed)
    while entries and sum(map(_size, entries)) > room:
        del entries[0]
    trimmed = len(history) - len(entries)
    opening = [Text.of(wording.history)] if history else []
    if trimmed:
        opening.append(Text.of(wording.trimmed.format(count=trimmed)))
    return Prompt(system=system, user=(*opening, *(part for entry in entries for part in entry), *ending)), trimmed


def task_prompt(
    wording: PromptTemplates,
    system: tuple[Text, ...],
    task: Task,
    now: datetime,
    zone: tzinfo,
    workflow: Workflow | None = None,
) -> Prompt:
    spec, parts = task.spec, earlier_attempt(wording, task.last)
    if task.trouble:
        parts += [Text.of(wording.trouble), task.trouble, GAP]
    if spec.expects_signal:
        parts.append(Text.of(wording.signals.format(task=task.id)))
    if workflow:
        parts += _part_in(wording.duties, workflow, task.id)
    if spec.files:
        # Named, the project would draw the agent into the operator's own checkout.
        place = "your worktree" if workflow and workflow.begun.branch else spec.project
        parts.append(Text.of(wording.files.format(project=place, files=", ".join(spec.files))))
    due = f", due {clock_time(task.due, zone)}" if task.due else ""
    parts += [Text.of(wording.task.format(task=task.id, due=due, time=clock_time(now, zone))), spec.title]
    return Prompt(system=system, user=(*parts, GAP, spec.notes) if spec.notes else tuple(parts))


def _part_in(words: dict[str, str], workflow: Workflow, task: str) -> list[Text]:
    """Where it works, the tasks that it is about, and what the steps before it found."""
    member, begun = workflow.members[task], workflow.begun
    kind = "conflict" if member.role.tree else member.role.kind
    setting = words[kind] if begun.branch else words["help" if kind == "help" else "folder"]
    parts, about = [Text.of(setting.format(task=task, branch=workflow.branch_of(task)))], member.role.about
    while about and (other := workflow.members.get(about)):
        if not (about := other.role.about):
            merged = (
                words["merged"].format(before=other.merged.before, commit=other.merged.commit) if other.merged else ""
            )
            parts += [Text.of(words["about"] + merged), other.spec.title, GAP, *filter(None, [other.spec.notes]), GAP]
    for name in member.spec.after if begun.kind == "file" else ():
        if (before := workflow.members.get(name)) and before.result:
            parts += [Text.of(words["result"].format(task=name)), before.spec.title, GAP, before.result, GAP]
    return parts


def issue_prompt(
    wording: PromptTemplates, system: tuple[Text, ...], task: Task, issue: Issue, branch: str | None
) -> Prompt:
    details, parts = issue.details, earlier_attempt(wording, task.last)
    if task.trouble:
        parts += [Text.of(wording.trouble), task.trouble, GAP]
    parts.append(Text.of(wording.issue_signals.format(issue=details.identifier)))
    if branch:
        parts.append(Text.of(wording.worktree.format(branch=branch)))
    heading = Text.of(wording.issue.format(issue=details.identifier, state=issue.state.name))
    parts += [heading, details.title, GAP, details.description]
    if issue.comments:
        parts += [Text.of(wording.comments), *(part for comment in issue.comments for part in (GAP, comment.text))]
    return Prompt(system=system, user=tuple(parts))


def earlier_attempt(wording: PromptTemplates, last: Outcome | None) -> list[Text]:
    if last is None:
        return []
    return [Text.of(wording.interrupted if last == "interrupted" else wording.failed_over.format(outcome=last))]


def clock_time(time: datetime, zone: tzinfo) -> str:
    return time.astimezone(zone).strftime("%A %Y-%m-%d %H:%M %Z")


def attachment_path(seq: int, name: str) -> str:
    """Where a run finds a message's file, from its work directory."""
    return f".fleetlog/{seq}/{name}"


def _setting(wording: PromptTemplates, turn: Turn, team: Sequence[str]) -> list[Text]:
    message, parts = turn.message, list[Text]()
    if message.origin:
        parts.append(Text.of(wording.telegram + (wording.teammates.format(names=", ".join(team)) if team else "")))
    if message.quote:
        parts += [Text.of(wording.quote), message.quote, GAP]
    return [*parts, *_attached(wording, turn.seq, [attachment.name for attachment in message.attachments])]


def _attached(wording: PromptTemplates, seq: int, names: Sequence[str]) -> list[Text]:
    paths = ", ".join(attachment_path(seq, name) for name in names)
    return [Text.of(wording.attached.format(paths=paths))] if names else []


def _begun(wording: PromptTemplates, line: HistoryMessage) -> list[Text]:
    return [Text.of(wording.begun.format(run=run_id(line.seq, line.attempts)))] if line.failed and line.attempts else []


def _label(wording: PromptTemplates, line: HistoryMessage) -> Text:
    if line.by is None:
        return Text.of(wording.yours)
    return Text.of((wording.unanswered if line.failed else wording.theirs).format(by=line.by, outcome=line.failed))


def _size(parts: Sequence[Text]) -> int:
    return sum(part.size for part in parts)
