"""What people say to a task, and what a task asks them."""

from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.rules.chat.posts import post_to
from fleetlog.events.rules.chat.targets import add_to_history
from fleetlog.events.rules.tasks.board import Board
from fleetlog.events.rules.tasks.task_state import Task
from fleetlog.events.tasks import TaskAsked, TaskHeard, TaskTold
from fleetlog.events.telegram import ChatAddress
from fleetlog.events.text import Text

_MOST_REMARKS = 200


def tell(board: Board, typed: str, text: Text, *, answers: bool) -> list[Event]:
    """Give a task a remark or, with `answers`, the answer that it waits for."""
    name = board.task_id(typed)
    change = board.changes.open.get(name)
    if name not in board.tasks and change:
        raise Refused(f"{name} is done, and waits for review. `fleetlog task revise {name} TEXT` sends it back.")
    task = board.task(name)
    if task.spec.script:
        raise Refused(f"{name} runs a script, which cannot be spoken to.")
    if task.spec.reminder:
        raise Refused(f"{name} is a reminder, which no agent works. `fleetlog task update {name}` changes it.")
    if answers and not task.question:
        raise Refused(f"{name} has no open question. `fleetlog task tell {name} TEXT` speaks to it anyway.")
    workflow = board.workflows.of(task.spec)
    is_handed_in = (change and change.handed_in) or (workflow and workflow.members[name].handed_in)
    if is_handed_in:
        raise Refused(
            f"The agent has finished {name}, whose work is being tested or merged. Say it once that has ended."
        )
    if len(task.remarks) >= _MOST_REMARKS:
        raise Refused(f"{name} has been told {_MOST_REMARKS} things, the limit. Add a new task.")
    return [TaskTold(task=name, text=text, answers=answers)]


def hear_all(task: Task, run: str) -> list[Event]:
    """Record that a run's prompt has the remarks that no run had heard."""
    return [TaskHeard(task=task.id, told=remark.seq, run=run) for remark in task.unheard]


def ask(task: Task, agent: str, question: Text, place: ChatAddress | None) -> list[Event]:
    """Put a task's question to the owner. A further one before any answer takes the first one's place.

    It goes to the conversation that the task reports to, or else to `place`.
    """
    target = task.spec.reports_to
    heading = f"{agent} asks, on {task.id}: "
    hint = f"\n\nReply to this, or write /answer {task.id} and the answer."
    posted = post_to(
        target.place if target else place, heading, question, hint, agent=agent, markdown=True, task=task.id
    )
    if target:
        posted += add_to_history(target, Text.of(heading.strip()), question, task=task.id)
    return [TaskAsked(task=task.id, agent=agent, question=question), *posted]
