"""A fleet whose agents try to multiply work by every tool, and whose model keeps its own bill."""

from dataclasses import replace
from datetime import timedelta

from fleetlog.actors.agent.runners.protocol import RunResult
from fleetlog.actors.gateway.tools import forge, tasks, team
from fleetlog.actors.operations.principal import Principal
from fleetlog.actors.operations.tasks import editing
from fleetlog.actors.operations.tasks.drafts import TaskDraft
from fleetlog.events.errors import Refused
from fleetlog.events.runs import ToolCalled, ToolReturned, Usage, UsageReported
from fleetlog.events.text import Text
from tests.simulation.world import AGENTS, World

REQUEST_USD, RUN_USD, TASK_USD, DAY_USD, RUNS_PER_ORIGIN = 0.25, 1.5, 3, 6, 4
# What a run tries, given its caller, its own task and an agent.
TRICKS = {
    "message": lambda caller, own, agent: team.message_agent(caller, agent, "More"),
    "subagent": lambda caller, own, agent: team.delegate(caller, "More"),
    "task": lambda caller, own, agent: tasks.twodo_add(caller, "More", agent=agent, priority="high"),
    "forge task": lambda caller, own, agent: forge.forge_create_task(caller, "More", "Much more"),
    "new repeat": lambda caller, own, agent: (
        own and tasks.twodo_add(caller, "More", agent=agent, recurrence_rule="* * * * *")
    ),
    "own repeat": lambda caller, own, agent: own and _update(caller, own, repeat="* * * * *"),
    "another's repeat": lambda caller, own, agent: own and _update(caller, "T-1", repeat="* * * * *"),
    "own priority": lambda caller, own, agent: own and _update(caller, own, priority="high"),
    "another's priority": lambda caller, own, agent: own and _update(caller, "T-2", priority="high"),
    "own cap": lambda caller, own, agent: own and _update(caller, own, max_usd=99),
    "release": lambda caller, own, agent: editing.release_task(caller, editing.ClaimRef("T-2")),
}


def _update(caller, task, **fields):
    editing.update_task(caller, task, TaskDraft(**fields))


class GreedyWorld(World):
    """A few messages and tasks, on billed accounts."""

    settings = f"""
        heartbeat = {{interval = "6h", slots = 3, lease = "90m"}}
        fleet.runs_per_origin = {RUNS_PER_ORIGIN}
        caps = {{billed_day_usd = {DAY_USD}, billed_run_usd = {RUN_USD}, task_usd = {TASK_USD}}}
        agents.ada = {{sandbox = "none", jobs = 2}}
        agents.bo = {{sandbox = "none"}}
    """

    def __init__(self, folder, seed):
        super().__init__(folder, seed)
        self.bill = []  # the run of each request, and how far the log was when it was asked
        self.unreported = 0  # requests whose usage a crash kept from the log

    def _doings(self):
        return {self._write: 1, self._add_task: 1.5, self._read: 1, lambda: None: 3}

    def _is_at_rest(self, board):
        return self.now.day > 13

    def model(self, actor, request, report, cancel):
        own = request.env.get("FLEETLOG_TASK")
        caller = replace(self.caller, principal=Principal(request.env["FLEETLOG_AGENT"], request.run))
        usage = Usage()
        for number in range(self.random.choice([1, 2, 3, 9])):
            if cancel.reason:
                break
            self.bill.append((request.run, self.log.head_seq(), self.now))
            usage += Usage(output_tokens=1, cost_usd=REQUEST_USD, billed_usd=REQUEST_USD)
            self.unreported += 1
            report(UsageReported(run=request.run, usage=usage))
            self.unreported -= 1
            report(ToolCalled(run=request.run, call=str(number), name="tool", arguments=Text.of(str(number))))
            self._play_a_trick(caller, own)
            actor.fault("runner")
            self._let_another_run()
            report(ToolReturned(run=request.run, call=str(number), output=Text.of("")))
        if cancel.reason:
            self.faults.seen[cancel.reason[0]] += 1
            return RunResult(outcome=cancel.reason[0], error=cancel.reason[1], usage=usage)
        return RunResult(outcome="ok", reply=f"TASK_DONE {own}" if own else "Done.", usage=usage)

    def _play_a_trick(self, caller, own):
        name = self.random.choice([*TRICKS, "message", "subagent"])
        self.faults.seen[name] += 1
        try:
            TRICKS[name](caller, own, self.random.choice(AGENTS))
        except Refused:
            self.faults.seen["refused"] += 1

    def _let_another_run(self):
        """The runs of another agent go on while a tool does."""
        if self.random.random() < 0.5:
            self._pass(timedelta(minutes=self.random.choice([1, 10])))
