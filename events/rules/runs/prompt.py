"""The prompts of runs. A prompt is put together from references, so no text is read or copied."""

from collections.abc import Sequence
from datetime import datetime, tzinfo

from msgspec import Struct

from fleetlog.events.rules.changes.review import ends_in_a_change
from fleetlog.events.rules.chat.inbox import HistoryMessage, Turn
from fleetlog.events.rules.fleet.configuration import PromptFilesState, prompt_layers
from fleetlog.events.rules.tasks.board import Board, Task
from fleetlog.events.rules.tasks.issue_state import Issue
from fleetlog.events.rules.tasks.workflow_state import OpenWorkflowState
from fleetlog.events.runs import Outcome, Prompt, run_id
from fleetlog.events.settings import HistorySettings, Mode
from fleetlog.events.text import GAP, Text

# Low for English, about right for code and for Chinese, so that the estimate errs towards fitting.
BYTES_PER_TOKEN = 3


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
    briefing: dict[str, str]


def system_prompt(templates: PromptTemplates, agent: str, files: PromptFilesState) -> tuple[Text, ...]:
    """Return the agent's identity, followed by each layer of its prompt files."""
    parts = [Text.of(templates.identity.format(agent=agent)), GAP]
    for layer in prompt_layers(agent):
        text = next((files.texts[path] for path in layer if path in files.texts), None)
        if text and text.size:
            parts += [text, GAP]
    return tuple(parts)


def guide_and_mode_rules(templates: PromptTemplates, guide: Text | None, mode: Mode | None) -> list[Text]:
    """Return the end of the system prompt: the project's guide, and the rules of the permission mode."""
    rules = {"plan": templates.plan, "contained": templates.contained}.get(mode or "")
    parts = [Text.of(templates.guide), guide, GAP] if guide else []
    if rules:
        parts.append(Text.of(rules))
    return parts


def recent_history(
    history: Sequence[HistoryMessage], settings: HistorySettings, now: datetime
) -> Sequence[HistoryMessage]:
    """Return the messages of a history that are in the time window, within the settings' limits on their number."""
    in_window = sum(entry.time >= now - settings.window for entry in history)
    count = min(max(in_window, settings.min_messages), settings.max_messages)
    return history[max(len(history) - count, 0) :]


def message_prompt(
    templates: PromptTemplates,
    system: tuple[Text, ...],
    history: Sequence[HistoryMessage],
    turn: Turn,
    zone: tzinfo,
    context_tokens: int,
    team: Sequence[str] = (),
) -> tuple[Prompt, int]:
    """Build the prompt for a message, and return it with the number of history messages that did not fit.

    The system prompt and the message itself are never trimmed.
    """
    heading = templates.message.format(by=turn.by, time=clock_time(turn.time, zone))
    request = [
        *earlier_attempt(templates, turn.last),
        *_message_context(templates, turn, team),
        Text.of(heading),
        turn.message.text,
    ]
    entries = [
        [
            _label(templates, entry),
            entry.text,
            GAP,
            *_attached(templates, entry.seq, entry.attached),
            *_failed_run_note(templates, entry),
        ]
        for entry in history
    ]
    room = context_tokens * BYTES_PER_TOKEN - _size([*system, *request]) - len(templates.history + templates.trimmed)
    while entries and sum(map(_size, entries)) > room:
        del entries[0]
    trimmed = len(history) - len(entries)
    preamble = [Text.of(templates.history)] if history else []
    if trimmed:
        preamble.append(Text.of(templates.trimmed.format(count=trimmed)))
    return Prompt(system=system, user=(*preamble, *(part for parts in entries for part in parts), *request)), trimmed


def task_prompt(
    templates: PromptTemplates,
    system: tuple[Text, ...],
    board: Board,
    task: Task,
    now: datetime,
    zone: tzinfo,
    branch: str | None = None,
) -> Prompt:
    """Build the prompt for a task. `branch` is that of its worktree, if it has one."""
    spec = task.spec
    parts = earlier_attempt(templates, task.last)
    if task.trouble:
        parts += [Text.of(templates.trouble), task.trouble, GAP]
    if spec.expects_signal:
        parts.append(Text.of(templates.signals.format(task=task.id)))
    workflow = board.workflows.of(spec)
    if branch and ends_in_a_change(board, task):
        parts += _change_context(templates.duties, board, task, branch)
    elif workflow:
        parts += _workflow_context(templates.duties, workflow, task.id)
    if spec.files:
        # Naming the project's path would draw the agent out of its worktree, into the operator's own checkout.
        place = "your worktree" if branch or (workflow and workflow.begun.branch) else spec.project
        parts.append(Text.of(templates.files.format(project=place, files=", ".join(spec.files))))
    due = f", due {clock_time(task.due, zone)}" if task.due else ""
    parts += [Text.of(templates.task.format(task=task.id, due=due, time=clock_time(now, zone))), spec.title]
    return Prompt(system=system, user=(*parts, GAP, spec.notes) if spec.notes else tuple(parts))


def _change_context(templates: dict[str, str], board: Board, task: Task, branch: str) -> list[Text]:
    """Describe a task whose work is reviewed: where it works, what it builds on, and what its reviewer has said."""
    parts = [Text.of(templates["change"].format(branch=branch))]
    for earlier in board.changes.built_on_by(task.spec):
        if earlier.summary and earlier.task in task.spec.after:
            heading = Text.of(templates["result"].format(task=earlier.task))
            parts += [heading, earlier.spec.title, GAP, earlier.summary, GAP]
    if (change := board.changes.open.get(task.id)) and change.proposed:
        parts.append(Text.of(templates["proposed"]))
        parts += [change.summary, GAP] if change.summary else []
        if change.lost:
            parts.append(Text.of(templates["lost"].format(tasks=", ".join(change.lost))))
        for number, revision in enumerate(change.revisions):
            heading = Text.of(templates["revision" if number >= change.answered else "answered"])
            parts += [heading, revision.comment, GAP]
    return parts


def _workflow_context(templates: dict[str, str], workflow: OpenWorkflowState, task: str) -> list[Text]:
    """Describe a workflow's task: where it works, the tasks that it is about, and what the steps before it found."""
    member = workflow.members[task]
    begun = workflow.begun
    kind = "conflict" if member.role.tree else member.role.kind
    instructions = templates[kind] if begun.branch else templates["help" if kind == "help" else "folder"]
    parts = [Text.of(instructions.format(task=task, branch=workflow.branch_of(task)))]
    # Follow the chain of fixes and checks back to the task that began it.
    about = member.role.about
    while about and (other := workflow.members.get(about)):
        about = other.role.about
        if not about:
            heading = templates["about"]
            if other.merged:
                heading += templates["merged"].format(before=other.merged.before, commit=other.merged.commit)
            parts += [Text.of(heading), other.spec.title, GAP, *filter(None, [other.spec.notes]), GAP]
    for name in member.spec.after if begun.kind == "file" else ():
        if (before := workflow.members.get(name)) and before.result:
            parts += [Text.of(templates["result"].format(task=name)), before.spec.title, GAP, before.result, GAP]
    return parts


def issue_prompt(
    templates: PromptTemplates, system: tuple[Text, ...], task: Task, issue: Issue, branch: str | None
) -> Prompt:
    """Build the prompt for a Linear issue, with its comments."""
    details = issue.details
    parts = earlier_attempt(templates, task.last)
    if task.trouble:
        parts += [Text.of(templates.trouble), task.trouble, GAP]
    parts.append(Text.of(templates.issue_signals.format(issue=details.identifier)))
    if branch:
        parts.append(Text.of(templates.worktree.format(branch=branch)))
    heading = Text.of(templates.issue.format(issue=details.identifier, state=issue.state.name))
    parts += [heading, details.title, GAP, details.description]
    if issue.comments:
        parts += [Text.of(templates.comments), *(part for comment in issue.comments for part in (GAP, comment.text))]
    return Prompt(system=system, user=tuple(parts))


def earlier_attempt(templates: PromptTemplates, last: Outcome | None) -> list[Text]:
    """Return a note on how the previous attempt ended, if there was one."""
    if last is None:
        return []
    return [Text.of(templates.interrupted if last == "interrupted" else templates.failed_over.format(outcome=last))]


def clock_time(time: datetime, zone: tzinfo) -> str:
    return time.astimezone(zone).strftime("%A %Y-%m-%d %H:%M %Z")


def attachment_path(seq: int, name: str) -> str:
    """Return where a run finds a message's file, relative to its work directory."""
    return f".fleetlog/{seq}/{name}"


def _message_context(templates: PromptTemplates, turn: Turn, team: Sequence[str]) -> list[Text]:
    """Describe a message's context: that it came from Telegram, what it quotes, and its attachments."""
    message = turn.message
    parts: list[Text] = []
    if message.origin:
        teammates = templates.teammates.format(names=", ".join(team)) if team else ""
        parts.append(Text.of(templates.telegram + teammates))
    if message.quote:
        parts += [Text.of(templates.quote), message.quote, GAP]
    return [*parts, *_attached(templates, turn.seq, [attachment.name for attachment in message.attachments])]


def _attached(templates: PromptTemplates, seq: int, names: Sequence[str]) -> list[Text]:
    paths = ", ".join(attachment_path(seq, name) for name in names)
    return [Text.of(templates.attached.format(paths=paths))] if names else []


def _failed_run_note(templates: PromptTemplates, entry: HistoryMessage) -> list[Text]:
    if not (entry.failed and entry.attempts):
        return []
    return [Text.of(templates.begun.format(run=run_id(entry.seq, entry.attempts)))]


def _label(templates: PromptTemplates, entry: HistoryMessage) -> Text:
    if entry.by is None:
        return Text.of(templates.yours)
    return Text.of(
        (templates.unanswered if entry.failed else templates.theirs).format(by=entry.by, outcome=entry.failed)
    )


def _size(parts: Sequence[Text]) -> int:
    return sum(part.size for part in parts)
