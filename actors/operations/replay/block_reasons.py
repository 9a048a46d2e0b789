"""Why a task or a message has not run, from the rules that would start it."""

from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.events.log.folds import StateTracker
from fleetlog.events.log.protocol import read_string
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.chat.turns import CONVERSATIONS_AT_ONCE
from fleetlog.events.rules.scheduling.admission import cap_on_turn, hold_on_turn
from fleetlog.events.rules.scheduling.block_reasons import BlockReason, block_reason_of, reason_for_admission
from fleetlog.events.rules.scheduling.heartbeat import eligible_agents, served_claims
from fleetlog.events.rules.scheduling.scheduler_state import SchedulerState
from fleetlog.events.rules.tasks.claims import TaskFileLocks
from fleetlog.events.rules.tasks.task_state import Task

_DOWN = BlockReason("the fleet is down")


def of_task(fleet: OpenInstance, name: str) -> BlockReason | None:
    """Return why a task is not running, or None once it is off the board."""
    scheduler = fold_scheduler_state(StateTracker(fleet.log))
    now = fleet.now()
    if not (task := scheduler.board.tasks.get(name)):
        return None
    if held := task.live_claim(now):
        return BlockReason(f"{held.agent} holds it", task.lease_until)
    if task.parked and task.trouble:
        return BlockReason(read_string(fleet.log, task.trouble).rstrip("."))
    if found := block_reason_of(scheduler, task, TaskFileLocks(scheduler.board, now), now):
        return found
    return of_ready_task(fleet, scheduler, task)


def of_ready_task(fleet: OpenInstance, scheduler: SchedulerState, task: Task) -> BlockReason:
    """Return why a task that nothing blocks has not started."""
    if not (fleet.is_past or fleet.instance.is_running()):
        return _DOWN
    busy = served_claims(scheduler.board, fleet.now())
    settings = scheduler.settings
    if len(busy) >= settings.heartbeat.slots:
        return BlockReason(
            f"all {settings.heartbeat.slots} slots are taken, by {', '.join(each.task for each in busy)}"
        )
    busy_takers = [each for each in busy if each.agent in eligible_agents(scheduler, task)]
    return BlockReason(
        "; ".join(f"{each.agent} is busy with {each.task}" for each in busy_takers) or "it is next in turn"
    )


def of_message(fleet: OpenInstance, agent: str, seq: int) -> BlockReason | None:
    """Return why a message has no answer yet, or None once it is closed."""
    folds = StateTracker(fleet.log)
    scheduler = fold_scheduler_state(folds)
    inbox = folds.add(Inbox(agent))
    if not (turn := inbox.turns.get(seq)):
        return None
    if seq in scheduler.control.held:
        return BlockReason("it is held since a restore, until `fleetlog held release`")
    if scheduler.control.paused and not turn.run:
        return BlockReason("the fleet is paused")
    if not fleet.instance.is_running():
        return _DOWN
    if turn.run:
        return BlockReason(f"run {turn.run} is working on it")
    if held := hold_on_turn(scheduler, turn, fleet.now()):
        return reason_for_admission(scheduler, held, fleet.now())
    ahead = [each for each in inbox.running if each.message.conversation == turn.message.conversation]
    if ahead or len(inbox.running) >= CONVERSATIONS_AT_ONCE:
        return BlockReason(f"it waits behind message {(ahead or inbox.running)[0].seq}")
    if cap := cap_on_turn(scheduler, turn, fleet.now()):
        return BlockReason(cap.reason, cap.until)
    return BlockReason("it is next in turn")
