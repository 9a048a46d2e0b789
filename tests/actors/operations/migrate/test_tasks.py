from fleetlog.events.log.folds import fold
from fleetlog.events.log.protocol import read_string
from fleetlog.events.rules.tasks.board import Board
from tests.actors.operations.migrate.sources import migrate


def open_tasks(caller):
    return {read_string(caller.log, task.spec.title): task for task in fold(caller.log, Board()).tasks.values()}


def test_repeats_deferrals_and_lists(caller, forge):
    forge.task("Fortnight", repeattype="257", repeatval="2", recurrence="2", tags="#a #B!", notes="Do it.")
    forge.task("Third day", listed="🌱 Garden", repeattype="256", repeatval="3")
    moved = {"af_deferred_until": "2099-01-05T14:30", "af_recurrence_anchor": "2099-01-05T09:00"}
    forge.task("Deferred", repeattype="256", due="2099-01-05", duetime="1430.000000", **moved)
    forge.task("Deleted", deleted="1")
    forge.task("Undatable", due="05/01/2099")
    report, tasks = migrate(caller, forge.root), open_tasks(caller)
    assert tasks.keys() == {"Fortnight", "Third day", "Deferred"}
    spec = tasks["Fortnight"].spec
    assert (spec.repeat, spec.from_completion, spec.tags) == ("biweekly", True, ("a", "b"))
    assert read_string(caller.log, spec.notes) == "Do it."
    assert (tasks["Third day"].spec.list, tasks["Third day"].spec.repeat) == ("garden", "daily")
    assert (f"{tasks['Deferred'].due:%H:%M}", f"{tasks['Deferred'].rest_until:%H:%M}") == ("14:00", "19:30")
    undatable, interval = report.left_out
    assert "Undatable.tod has a date" in undatable
    assert 'The interval of "Third day"' in interval


def test_a_series_that_went_on_in_the_source_is_on_the_board_once(caller, forge):
    forge.task("Monday", repeattype="256")
    migrate(caller, forge.root)
    forge.task("Monday", repeattype="256", iscomp="1")
    forge.task("Tuesday", repeattype="256")
    migrate(caller, forge.root)
    assert list(open_tasks(caller)) == ["Tuesday"]


def test_the_tasks_of_a_damaged_list_wait_for_it(caller, forge):
    forge.task("Read", listed="bo")
    forge.write("data/2do/col/bo.col", b"")
    assert "bo.col" in migrate(caller, forge.root).damaged[0]
    forge.task("Read", listed="bo")
    migrate(caller, forge.root)
    assert open_tasks(caller)["Read"].spec.list == "bo"
