"""The slash commands that put something on the task board, which then reports to their conversation."""

from msgspec import UNSET

from fleetlog.actors.operations.chat.session_ids import SessionId, project_folder_of
from fleetlog.actors.operations.chat.slash_context import SlashCommandContext
from fleetlog.actors.operations.tasks.board import describe_timing, show_task
from fleetlog.actors.operations.tasks.drafts import TaskDraft
from fleetlog.actors.operations.tasks.editing import add_task
from fleetlog.actors.operations.tasks.reminders import add_reminder
from fleetlog.events.errors import Refused
from fleetlog.events.messages import PostTarget
from fleetlog.events.rules.chat.targets import target_in
from fleetlog.events.rules.parsing.reminders import split_reminder
from fleetlog.events.rules.parsing.times import format_resolved


def todo_add(screen: SlashCommandContext, argument: str) -> str:
    caller = screen.caller
    session, text = screen.addressed(argument)
    title, _, notes = text.partition("\n")
    if not title:
        raise Refused("Give the task a title, and any notes on the next lines: /todo_add Update the docs")
    draft = TaskDraft(
        title=title, notes=notes, agent=session.agent, project=project_folder_of(caller, session) or UNSET
    )
    task = add_task(caller, draft, screen.folder(session), _key(screen), _target(screen, session))
    timing = "It runs as soon as a slot is free"
    if block := show_task(caller, task).block_reason:
        until = f" until {format_resolved(block.until, caller.zone)}" if block.until else ""
        timing = f"It waits{until} ({block.reason.rstrip('.')})"
    elif not caller.instance.is_running():
        timing = "It runs once the fleet is up"
    answer = f"Added {task} for {session.agent}. {timing}, and reports here."
    return " ".join(filter(None, (answer, screen.secret_notice(text, session.agent))))


def remind(screen: SlashCommandContext, argument: str) -> str:
    caller = screen.caller
    session, text = screen.addressed(argument)
    typed = split_reminder(text, caller.now(), caller.zone)
    task = add_reminder(caller, typed, _target(screen, session), _key(screen))
    down = None if caller.instance.is_running() else "The fleet must be up by then: `fleetlog up`."
    notice = screen.secret_notice(text, session.agent)
    return " ".join(filter(None, ("The reminder is set.", describe_timing(caller, task), down, notice)))


def _key(screen: SlashCommandContext) -> str | None:
    return f"{screen.key}/task" if screen.key else None


def _target(screen: SlashCommandContext, session: SessionId) -> PostTarget:
    return target_in(session.agent, session.conversation, screen.place)
