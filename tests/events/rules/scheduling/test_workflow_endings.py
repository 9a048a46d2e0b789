from fleetlog.events.rules.memory.facts import FactsState
from fleetlog.events.rules.scheduling import workflow_endings
from fleetlog.events.settings import AgentSettings, Settings, SettingsChanged
from fleetlog.events.tasks import WorkflowRole
from fleetlog.events.text import Text
from fleetlog.events.workflows import PlanPaused, PlanStarted, WorkflowBegun, WorkMerged
from tests.support.given import message
from tests.support.scheduler_story import SchedulerStory, of_type


def called(world, agent="ada"):
    """A workflow of one step, which is returned."""
    asked = message("/mint", workflow="W-1")
    begun = WorkflowBegun(
        workflow="W-1", kind="file", title=asked.text, project="/shop", target="main", message=asked, agent="ada"
    )
    world(asked, begun)
    return world.add(agent, role=WorkflowRole(workflow="W-1", key="only"))


def closed(world):
    events = []
    while step := workflow_endings.close(world.scheduler, FactsState(), "W-1", world.now):
        events += world(*step)
    return events


def test_a_step_whose_agent_was_removed_is_parked_and_the_message_fails_once():
    world = SchedulerStory(("ada", "bo"))
    called(world, "bo")
    assert closed(world) == []
    world(SettingsChanged(settings=Settings(agents={"ada": AgentSettings()})))
    [failed] = of_type(closed(world), "message.failed")
    assert (failed.reply_to, failed.reason.content.split(".")[0]) == (
        2,
        "T-1 is parked: no agent is left that may take it",
    )


def test_a_last_step_that_was_marked_done_by_hand_still_gives_a_reply():
    world = SchedulerStory()
    world(*world.transition(called(world)).complete())
    assert [event.text.content for event in of_type(closed(world), "message.replied")] == ["W-1 is done."]


def test_the_reply_names_the_branch_on_which_work_waits():
    world = SchedulerStory()
    task = called(world)
    world(WorkMerged(workflow="W-1", task=task, before="a", commit="b", branch="fleetlog/w-1", tested=True))
    world(*world.transition(task).complete(Text.of("Built.")))
    ended, replied = closed(world)
    assert (ended.result.content, "`git merge fleetlog/w-1`" in replied.text.content) == ("Built.", True)


def test_a_plan_that_is_held_during_a_run_still_knows_what_that_run_was_for():
    world = SchedulerStory()
    world(WorkflowBegun(workflow="W-1", kind="plan", title=Text.of("Plan"), project="/shop"))
    first, second = (world.add(role=WorkflowRole(workflow="W-1")) for _ in range(2))
    world(PlanStarted(workflow="W-1", target="main", only=(first,)), PlanPaused(workflow="W-1"))
    plan = world.board.workflows.open["W-1"]
    assert (plan.serves(first), plan.means(first), plan.means(second)) == (False, True, False)
