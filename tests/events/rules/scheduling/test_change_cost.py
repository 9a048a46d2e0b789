from fleetlog.events.budget import RunCostSettled
from fleetlog.events.changes import ChangeBegun, ChangeClosed, ChangeDiscarded
from fleetlog.events.runs import Usage
from fleetlog.events.tasks import TaskSkipped
from tests.support.given import HOUR
from tests.support.scheduler_story import SchedulerStory


def test_a_change_costs_the_runs_that_changed_nothing_before_it_but_not_those_of_an_earlier_time():
    world = SchedulerStory()
    task = world.add()
    of_change = {"task": task, "branch": "fleetlog/t-1"}

    def cost_after_a_run():
        world(ChangeBegun(**of_change, agent="ada", repository="/shop", target="main", base="0" * 40))
        world(RunCostSettled(run="r1", agent="ada", task=task, usage=Usage(cost_usd=1)))
        return world.board.changes.open[task].usage.cost_usd

    assert cost_after_a_run() == 1
    world(ChangeClosed(**of_change))
    assert cost_after_a_run() == 2
    world(TaskSkipped(task=task, agent="ada", next_due=world.now + HOUR))
    world(ChangeDiscarded(**of_change))
    assert cost_after_a_run() == 1
