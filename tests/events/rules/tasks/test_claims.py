from datetime import UTC

import pytest
from msgspec.structs import replace

from fleetlog.events.errors import Refused
from fleetlog.events.rules.tasks import editing
from fleetlog.events.rules.tasks.claims import must_hold, renew
from tests.support.given import HOUR, MINUTE, NOON
from tests.support.scheduler_story import SchedulerStory, of_type


def test_a_held_task_names_its_holder():
    world = SchedulerStory()
    world.claim(task := world.add())
    with pytest.raises(Refused, match="held by ada"):
        world.claim(task, "bo")


@pytest.mark.parametrize(
    ("held", "wanted", "clash"),
    [
        ("src/api.py", "src/api.py", True),
        ("src", "src/deep/api.py", True),
        ("src/api.py", "src", True),
        (".", "README.md", True),
        ("src", "src2/api.py", False),
        ("src/api.py", "src/api.pyi", False),
    ],
)
def test_a_folder_covers_what_is_in_it(held, wanted, clash):
    world = SchedulerStory(("ada", "bo"))
    world.claim(world.add(files=(held,)))
    second = world.add("bo", files=(wanted,))
    assert [job.task for job in world.serve()] == ([] if clash else [second])


def test_a_lock_is_its_projects_own():
    world = SchedulerStory()
    world.claim(world.add(files=("README.md",)))
    assert world.claim(world.add(files=("README.md",), project="/blog")).task == "T-2"


def test_a_file_lock_ends_with_its_lease():
    world = SchedulerStory()
    world.claim(world.add(files=("src/api.py",)))
    second = world.add(files=("src",))
    world.now = NOON + HOUR - MINUTE
    with pytest.raises(Refused, match="locked by T-1"):
        world.claim(second)
    world.now = NOON + HOUR
    assert world.claim(second).task == second


def test_a_frozen_holder_cannot_complete_even_under_the_same_name():
    world = SchedulerStory()
    first = world.claim(task := world.add())
    world.now += HOUR
    second = world.claim(task)
    with pytest.raises(Refused, match="has ended"):
        must_hold(world.board.tasks[task], world.now, first.claim, "ada")
    with pytest.raises(Refused, match="has ended"):
        renew(world.board.tasks[task], first.claim, world.now, HOUR)
    with pytest.raises(Refused, match="--claim"):
        must_hold(world.board.tasks[task], world.now, None, "ada")
    must_hold(world.board.tasks[task], world.now, second.claim, "ada")
    assert world.board.tasks[task].failures == 1


def test_a_run_whose_claim_passed_on_changes_nothing():
    world = SchedulerStory()
    task = world.add()
    [job] = world.serve()
    world(*world.transition(task).release())
    world.claim(task)
    assert world.finish(job) == []


def test_a_renewed_lease_lasts_and_one_that_lapses_is_a_failure():
    world = SchedulerStory()
    held = world.claim(task := world.add())
    world.now += 50 * MINUTE
    world(*renew(world.board.tasks[task], held.claim, world.now, HOUR))
    world.now += 50 * MINUTE
    assert world.tick() == []
    world.now += 10 * MINUTE
    assert len(of_type(world.tick(), "task.failed")) == 1


def test_a_task_waits_for_its_dependencies():
    world = SchedulerStory()
    first = world.add()
    second = world.add(after=(first,))
    with pytest.raises(Refused, match="waits for T-1"):
        world.claim(second)
    with pytest.raises(Refused, match="T-2 waits for T-1"):
        editing.remove(world.board, [first])
    world(*world.transition(first).complete())
    assert world.claim(second).task == second


@pytest.mark.parametrize("length", [1, 2, 3000])
def test_a_cycle_of_any_length_is_refused(length):
    world = SchedulerStory()
    last = world.add()
    for _ in range(length - 1):
        last = world.add(after=(last,))
    first = world.board.tasks["T-1"]
    with pytest.raises(Refused, match="cycle: T-1 waits for"):
        editing.update(world.board, first, replace(first.spec, after=(last,)), world.now, UTC)


def test_a_held_task_cannot_grow_into_anothers_lock():
    world = SchedulerStory()
    world.claim(world.add(files=("a",)))
    world.claim(world.add(files=("b",)), "bo")
    second = world.board.tasks["T-2"]
    with pytest.raises(Refused, match="locked by T-1"):
        editing.update(world.board, second, replace(second.spec, files=("a/x",)), world.now, UTC)
