"""Why a task or a message has not run, from the rules that would start it."""

from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.scheduler_state import situation_of
from fleetlog.events.log.folds import Folds
from fleetlog.events.log.protocol import string
from fleetlog.events.rules.budget.caps import Capped, allowance
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.chat.turns import CONVERSATIONS_AT_ONCE
from fleetlog.events.rules.scheduling.block_reasons import Holdup, holdup
from fleetlog.events.rules.scheduling.heartbeat import served_claims, takers
from fleetlog.events.rules.tasks.claims import Locks

_DOWN = Holdup("the fleet is down")


def of_task(caller: Caller, name: str) -> Holdup | None:
    """None once it is off the board."""
    situation, now = situation_of(Folds(caller.log)), caller.now()
    if not (task := situation.board.tasks.get(name)):
        return None
    if held := task.live_claim(now):
        return Holdup(f"{held.agent} holds it", task.lease_until)
    if task.parked and task.trouble:
        return Holdup(string(caller.log, task.trouble).rstrip("."))
    if found := holdup(situation, task, Locks(situation.board, now), now):
        return found
    if not caller.instance.is_running():
        return _DOWN
    busy, settings = served_claims(situation.board, now), situation.settings
    if len(busy) >= settings.heartbeat.slots:
        return Holdup(f"all {settings.heartbeat.slots} slots are taken, by {', '.join(each.task for each in busy)}")
    own = [each for each in busy if each.agent in takers(situation, task)]
    return Holdup("; ".join(f"{each.agent} is busy with {each.task}" for each in own) or "it is next in turn")


def of_message(caller: Caller, agent: str, seq: int) -> Holdup | None:
    """None once it is closed."""
    situation, inbox = situation_of(folds := Folds(caller.log)), folds.add(Inbox(agent))
    if not (turn := inbox.turns.get(seq)):
        return None
    if seq in situation.control.held:
        return Holdup("it is held since a restore, until `fleetlog held release`")
    if situation.control.paused and not turn.run:
        return Holdup("the fleet is paused")
    if not caller.instance.is_running():
        return _DOWN
    if turn.run:
        return Holdup(f"run {turn.run} is working on it")
    ahead = [each for each in inbox.running if each.message.conversation == turn.message.conversation]
    if ahead or len(inbox.running) >= CONVERSATIONS_AT_ONCE:
        return Holdup(f"it waits behind message {(ahead or inbox.running)[0].seq}")
    allowed = agent in situation.settings.agents and allowance(
        situation.spend, situation.settings, agent, None, caller.now()
    )
    return Holdup(allowed.reason, allowed.until) if isinstance(allowed, Capped) else Holdup("it is next in turn")
