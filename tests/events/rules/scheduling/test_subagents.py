import pytest

from fleetlog.actors.agent.run_plan import RunPlanner
from fleetlog.events.budget import RunBudgetReserved
from fleetlog.events.rules.chat.inbox import Inbox, Job
from fleetlog.events.rules.fleet.configuration import PromptFilesState
from fleetlog.events.rules.memory.facts import FactsState
from fleetlog.events.rules.scheduling import workflow_endings
from fleetlog.events.runs import RunFinished
from fleetlog.events.settings import AgentSettings, FleetCapSettings
from fleetlog.events.tasks import WorkflowRole
from fleetlog.events.text import Text
from fleetlog.events.workflows import ParentRun, SubagentAwaited, WorkflowBegun
from tests.support.given import HOUR, message
from tests.support.scheduler_story import SchedulerStory, of_type


def delegate(world, task, **begun):
    name, parent = world.board.workflows.next_id, ParentRun(run="r1", task=task, family="r1", usd=8)
    world(WorkflowBegun(workflow=name, kind="subagent", title=Text.of("Help"), project="/shop", parent=parent, **begun))
    return world.add(role=WorkflowRole(workflow=name, kind="help"))


def test_subagents_spend_their_parents_allowance_and_count_toward_its_task():
    world = SchedulerStory(caps=FleetCapSettings(task_usd=8))
    parent = world.add()
    world.serve()
    first = delegate(world, parent)
    assert world.scheduler.allowance("ada", world.board.tasks[first], world.now).usd == 2
    world.finish(*world.serve(), usd=7)
    assert world.board.tasks[parent].usd == 7

    second = delegate(world, parent)
    assert world.scheduler.allowance("ada", world.board.tasks[second], world.now).usd == 1
    [job] = world.serve()
    world(RunBudgetReserved(run=f"r{world.seq + 2}", agent="ada", usd=1, tokens=None, family="r1"))
    third = delegate(world, parent)
    assert (world.serve(), world.board.tasks[third].parked) == ([], False)
    world.finish(job, usd=1)
    assert world.serve() == []
    assert "the cap of its parent r1 is $8" in world.board.tasks[third].trouble.content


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
