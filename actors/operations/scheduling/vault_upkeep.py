"""The vault's upkeep: the team's note on the fleet, and the task that consolidates an agent's daily notes."""

from msgspec import UNSET

from fleetlog.actors.instance.seed import template
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.memory.notes import write_generated
from fleetlog.actors.operations.tasks.board import list_tasks
from fleetlog.actors.operations.tasks.drafts import TaskDraft
from fleetlog.actors.operations.tasks.editing import add_task, remove_tasks, update_task
from fleetlog.events.release import RELEASE
from fleetlog.events.rules.budget.ledger import billed_day_cap, billed_run_cap
from fleetlog.events.settings import AgentSettings
from fleetlog.events.vault import SYSTEM_STATE

_TAG = "consolidate"


def sync_system_state(caller: Caller) -> str:
    """Write the note that describes the fleet to its agents, and return its path."""
    caller.must_be_operator("write the system's state")
    settings = caller.settings
    caps = {name: getattr(settings.caps, name) for name in settings.caps.__struct_fields__}
    caps |= {"billed_run_usd": billed_run_cap(settings, None), "billed_day_usd": billed_day_cap(settings)}
    budget = settings.budget
    text = template(
        "system-state.md",
        release=RELEASE,
        timezone=settings.timezone,
        agents="\n".join(_row(name, agent_settings) for name, agent_settings in settings.agents.items()),
        slots=str(settings.heartbeat.slots),
        interval=str(settings.heartbeat.interval),
        gate=f"{budget.mode}, hard cap {budget.hard_cap_pct:g}%" if budget.enabled else "off",
        caps=", ".join(f"{name} {cap:g}" for name, cap in caps.items() if cap) or "none",
        repos=", ".join(repo.repo for repo in settings.github.repos.values()) or "none",
        hot=f"{settings.memory.hot_chars:,}",
    )
    return write_generated(caller, SYSTEM_STATE, text).path


def _row(name: str, agent_settings: AgentSettings) -> str:
    chain = ", then ".join(f"{backend.runner} {backend.model or ''}".strip() for backend in agent_settings.chain)
    linear = ""
    if agent_settings.linear.enabled:
        linear = "served" if agent_settings.linear.heartbeat else "identity"
    thread = agent_settings.thread_id or ""
    app = agent_settings.github.app or ""
    return f"| {name} | {chain} | {thread} | {linear} | {app} | {', '.join(agent_settings.mcp)} |"


def consolidate(caller: Caller, typed: str, repeat: str | None) -> str | None:
    """Schedule the one task that consolidates an agent's daily notes, and return its id. With no repeat, remove it."""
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
        title="Consolidate your daily notes",
        notes=notes,
        agent=agent,
        repeat=repeat,
        tags=(_TAG,),
        priority="low",
        in_place=not caller.principal.agent or UNSET,
    )
    return add_task(caller, draft)
