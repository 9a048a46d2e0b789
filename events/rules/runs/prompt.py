"""The prompts of runs. A prompt is put together from references, so no text is read or copied."""

from collections.abc import Sequence
from datetime import datetime, tzinfo

from fleetlog.events.rules.changes.review import ends_in_a_change
from fleetlog.events.rules.chat.inbox import Turn
from fleetlog.events.rules.fleet.configuration import PromptFilesState, prompt_layers
from fleetlog.events.rules.runs.recap import paste_pointer
from fleetlog.events.rules.runs.wording import PromptTemplates, attached_files, clock_time
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.issue_state import Issue
from fleetlog.events.rules.tasks.task_state import Task, TaskRemark
from fleetlog.events.rules.tasks.workflow_state import OpenWorkflowState
from fleetlog.events.runs import Outcome, Prompt
from fleetlog.events.settings import Mode
from fleetlog.events.text import GAP, Text

# Low for English, about right for code and for Chinese, so that the estimate errs towards fitting.
BYTES_PER_TOKEN = 3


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


def message_request(
    templates: PromptTemplates, turn: Turn, joined: Sequence[Turn], zone: tzinfo, team: Sequence[str], *, is_paste: bool
) -> list[Text]:
    """Build the end of a message's prompt: the message, and any that joined an earlier attempt at it.

    One that `is_paste` does not fit the model's window, and is left to a file.
    """
    parts = earlier_attempt(templates, turn.last)
    if turn.message.origin:
        teammates = templates.teammates.format(names=", ".join(team)) if team else ""
        parts.append(Text.of(templates.telegram + teammates))
    parts += _message_parts(templates, templates.message, turn, zone)
    if is_paste:
        parts[-1] = paste_pointer(templates, turn.seq, turn.message.text)
    return [*parts, *(part for other in joined for part in (GAP, *steer_parts(templates, other, zone)))]


def steer_parts(templates: PromptTemplates, turn: Turn, zone: tzinfo) -> list[Text]:
    """Word a message that came during a run."""
    return _message_parts(templates, templates.steer, turn, zone)


def _message_parts(templates: PromptTemplates, heading: str, turn: Turn, zone: tzinfo) -> list[Text]:
    message = turn.message
    quote = [Text.of(templates.quote), message.quote, GAP] if message.quote else []
    files = attached_files(templates, turn.seq, [attachment.name for attachment in message.attachments])
    return [*quote, *files, Text.of(heading.format(by=turn.by, time=clock_time(turn.time, zone))), message.text]


def remark_parts(templates: PromptTemplates, remark: TaskRemark) -> list[Text]:
    """Word what someone said to a task."""
    asked = [Text.of(templates.asked), remark.question, GAP] if remark.question else []
    return [*asked, Text.of(templates.remark.format(by=remark.by)), remark.text]


def _remarks(templates: PromptTemplates, task: Task) -> list[Text]:
    return [part for remark in task.remarks for part in (GAP, *remark_parts(templates, remark))]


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
    if spec.reports_to and spec.expects_signal:
        parts.append(Text.of(templates.reports))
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
    return Prompt(system=system, user=(*parts, *([GAP, spec.notes] if spec.notes else []), *_remarks(templates, task)))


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
    return Prompt(system=system, user=(*parts, *_remarks(templates, task)))


def earlier_attempt(templates: PromptTemplates, last: Outcome | None) -> list[Text]:
    """Return a note on how the previous attempt ended, if there was one."""
    if last is None:
        return []
    was_cut_off = last in ("interrupted", "suspended")
    return [Text.of(templates.interrupted if was_cut_off else templates.failed_over.format(outcome=last))]
