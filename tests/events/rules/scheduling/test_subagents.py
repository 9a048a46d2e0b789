import pytest

from fleetlog.actors.agent.run_plan import RunPlanner
from fleetlog.events.budget import RunCostCharged
from fleetlog.events.rules.chat.inbox import Inbox, Job
from fleetlog.events.rules.fleet.configuration import PromptFilesState
from fleetlog.events.rules.memory.facts import FactsState
from fleetlog.events.rules.scheduling import workflow_endings
from fleetlog.events.runs import RunFinished, Usage
from fleetlog.events.settings import AgentSettings, FleetCapSettings
from fleetlog.events.tasks import WorkflowRole
from fleetlog.events.text import Text
from fleetlog.events.workflows import ParentRun, SubagentAwaited, WorkflowBegun
from tests.support.given import HOUR, message
from tests.support.scheduler_story import SchedulerStory, of_type


def delegate(world, task, **begun):
    name, parent = world.board.workflows.next_id, ParentRun(run="r1", task=task, family="r1")
    world(WorkflowBegun(workflow=name, kind="subagent", title=Text.of("Help"), project="/shop", parent=parent, **begun))
    return world.add(role=WorkflowRole(workflow=name, kind="help"))


def test_subagents_at_once_share_their_parents_cap_and_count_toward_its_task():
    def reached(task, usd):
        return world.scheduler.reached_cap(world.spender(task, run="r9", usage=Usage(cost_usd=usd)), world.now)

    world = SchedulerStory(caps=FleetCapSettings(run_usd=8))
    parent = world.add()
    world.serve()
    delegate(world, parent)
    world.finish(*world.serve(), usd=4)
    assert world.board.tasks[parent].usage.cost_usd == 4

    second, third = delegate(world, parent), delegate(world, parent)
    assert len(world.serve()) == 2
    world(RunCostCharged(run="r1", agent="ada", usage=Usage(cost_usd=1)))
    world(RunCostCharged(run="r2", agent="ada", usage=Usage(cost_usd=2), family="r1"))
    assert (reached(second, 0.9), reached(third, 1).spent) == (None, 8)
    assert world.scheduler.reached_cap(world.spender(parent, run="r1", usage=Usage(cost_usd=2)), world.now)

    world(RunCostCharged(run="r1", agent="ada", usage=Usage(cost_usd=2)))
    world(*world.transition(third).release())
    assert world.serve() == []
    assert "caps.run_usd is $8.00" in world.board.tasks[third].trouble.content


@pytest.mark.parametrize(
    ("own", "parents", "mode"),
    [("bypass", "contained", "contained"), ("contained", "bypass", "contained"), ("bypass", None, "bypass")],
)
def test_a_subagent_is_held_to_its_parents_mode(own, parents, mode):
    world = SchedulerStory({"ada": AgentSettings(runner="api", model="anthropic:claude-sonnet-5-5", permissions=own)})
    delegate(world, None, mode=parents)
    [job] = world.serve()
    assert RunPlanner(world.scheduler, PromptFilesState(), Inbox("ada")).mode(Job(world.seq, job)) == mode


@pytest.mark.parametrize(
    ("run", "outcome", "sent"), [("r2", "crash", []), ("r1", "crash", ["Found."]), ("r1", "interrupted", ["Found."])]
)
def test_a_result_comes_as_a_message_if_the_run_that_waited_for_it_has_ended(run, outcome, sent):
    world = SchedulerStory()
    task = delegate(world, None, message=message("Look"))
    world(SubagentAwaited(workflow="W-1", until=world.now + HOUR))
    world(*workflow_endings.handle_orphans(world.scheduler, RunFinished(agent="ada", run=run, outcome=outcome)))
    world(*world.transition(task).complete(Text.of("Found.")))
    events = workflow_endings.close(world.scheduler, FactsState(), "W-1", world.now)
    assert [event.text.content for event in of_type(events, "message.received")] == sent
