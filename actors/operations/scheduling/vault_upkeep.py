"""The vault's upkeep: the team's note on the fleet, and the task that consolidates an agent's daily notes."""

from fleetlog.actors.instance.seed import template
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.memory.notes import write_generated
from fleetlog.actors.operations.tasks.board import list_tasks
from fleetlog.actors.operations.tasks.drafts import TaskDraft
from fleetlog.actors.operations.tasks.editing import add_task, remove_tasks, update_task
from fleetlog.events.release import RELEASE
from fleetlog.events.settings import AgentSettings
from fleetlog.events.vault import SYSTEM_STATE

_TAG = "consolidate"


def sync_system_state(caller: Caller) -> str:
    caller.must_be_operator("write the system's state")
    settings = caller.settings
    caps = {name: getattr(settings.caps, name) for name in settings.caps.__struct_fields__}
    text = template(
        "system-state.md",
        release=RELEASE,
        timezone=settings.timezone,
        agents="\n".join(_row(name, own) for name, own in settings.agents.items()),
        slots=str(settings.heartbeat.slots),
        interval=str(settings.heartbeat.interval),
        gate=f"{settings.budget.mode}, hard cap {settings.budget.hard_cap_pct:g}%"
        if settings.budget.enabled
        else "off",
        caps=", ".join(f"{name} {cap:g}" for name, cap in caps.items() if cap) or "none",
        repos=", ".join(repo.repo for repo in settings.github.repos.values()) or "none",
        hot=f"{settings.memory.hot_chars:,}",
    )
    return write_generated(caller, SYSTEM_STATE, text).path


def _row(name: str, own: AgentSettings) -> str:
    chain = ", then ".join(f"{backend.runner} {backend.model or ''}".strip() for backend in own.chain)
    linear = "served" if own.linear.enabled and own.linear.heartbeat else "identity" if own.linear.enabled else ""
    return f"| {name} | {chain} | {own.thread_id or ''} | {linear} | {own.github.app or ''} | {', '.join(own.mcp)} |"


def consolidate(caller: Caller, typed: str, repeat: str | None) -> str | None:
    """Give an agent its one such task, and return that. With no repeat, take it away."""
    agent = caller.known_agent(typed)
    tasks = [row.id for row in list_tasks(caller, keep=lambda task: _TAG in task.spec.tags and task.spec.list == agent)]
    if not repeat:
        remove_tasks(caller, tasks)
        return None
    if tasks:
        update_task(caller, tasks[0], TaskDraft(repeat=repeat))
        return tasks[0]
    notes = template("consolidate.md", name=agent)
    draft = TaskDraft(
        title="Consolidate your daily notes", notes=notes, agent=agent, repeat=repeat, tags=(_TAG,), priority="low"
    )
    return add_task(caller, draft)
