import json
from datetime import UTC, datetime, timedelta
from urllib.parse import quote, unquote

import pytest

from fleetlog.actors.gateway.tools.tasks import twodo_health
from fleetlog.actors.operations.replay.why import why
from fleetlog.actors.operations.tasks import editing
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.tasks import TaskAdded, TaskSpec, WorkflowRole
from fleetlog.events.text import Text

pytestmark = pytest.mark.xdist_group("twodo")
NINE = datetime(2090, 1, 9, 14, tzinfo=UTC)  # on a Monday in Toronto
DAY = timedelta(days=1)


def meta(**keys):
    return f"X-2DOAPP-METADATA;SHARE-SCOPE=GLOBAL:<2Do Meta>{quote(json.dumps(keys))}</2Do Meta>\\n"


def meta_of(properties):
    return json.loads(
        unquote(properties["X-2DOAPP-METADATA"].removeprefix("<2Do Meta>").removesuffix("</2Do Meta>\\n"))
    )


def test_every_field_comes_from_the_phone_and_what_the_board_does_not_know_survives(operator, phone):
    unknown = ["LOCATION:Home", "X-OTHER;SIZE=2:kept", "BEGIN:VALARM", "ACTION:DISPLAY", "TRIGGER:-PT5M", "END:VALARM"]
    known = ["DESCRIPTION:Ligne 1\\nà\\, b", "DUE:20900109T090000", "PRIORITY:2", "RRULE:FREQ=WEEKLY;INTERVAL=2"]
    extras = meta(IsStarred=1, RecurrenceFrom=2, StartDate=7)
    item = phone.add("ada", "Café ☕", *known, "CATEGORIES:Work,@home", extras, *unknown)
    before = phone.lines(item)
    operator.sync()
    task = operator.show()
    assert (task.title, task.notes, task.list, task.tags) == ("Café ☕", "Ligne 1\nà, b", "ada", ("work",))
    assert (task.due, task.priority, task.repeat) == (NINE, "high", "biweekly")
    assert task.starred
    assert task.from_completion
    assert phone.lines(item) == before

    operator.update("T-1", starred=False, tags=("work", "q1"), due=NINE + DAY)
    operator.sync(after=timedelta(0))
    after = phone.read(item)
    assert {*unknown, "PRIORITY:2"} <= {*phone.lines(item)}
    assert meta_of(after) == {"IsStarred": 0, "RecurrenceFrom": 2, "StartDate": 7}
    assert (after["CATEGORIES"], after["DUE"]) == ("Work,@home,q1", "20900110T090000")


def test_every_field_goes_to_the_phone_and_none_comes_back_as_an_edit(operator, phone):
    notes = "a\r\nb; \x1b[0m C:\\new"
    operator.add("Triage", notes=notes, priority="low", starred=True, tags=("b", "a"), repeat="30 9 * * mon-fri")
    operator.sync()
    shown = phone.read(item := phone.items("ada")[0])
    assert (shown["DESCRIPTION"], shown["PRIORITY"], shown["CATEGORIES"]) == ("a\\nb\\; [0m C:\\\\new", "9", "a,b")
    assert (shown["RRULE"], shown["DUE"]) == ("FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR", "20900102T093000")
    assert meta_of(shown) == {"IsStarred": 1}
    head = operator.caller.log.head_seq()
    operator.restart()
    operator.sync()
    assert operator.caller.log.head_seq() == head

    phone.edit(item, "SUMMARY:Sort", drop=["X-2DOAPP-METADATA", "PRIORITY"])
    operator.sync()
    task = operator.show()
    assert (task.title, task.priority, task.starred) == ("Sort", "unset", True)
    assert (task.notes, task.repeat) == (notes, "30 9 * * mon-fri")
    assert len(operator.events("twodo.written")) == 1


def test_a_task_is_completed_on_either_side_and_unticked_on_the_phone(operator, phone, item):
    operator.update("T-1", max_usd=2.0, title="Write it")
    operator.complete("T-1")
    operator.sync()
    assert (phone.read(item)["STATUS"], phone.read(item)["SUMMARY"]) == ("COMPLETED", "Write it")
    phone.edit(item, "STATUS:NEEDS-ACTION", drop=["COMPLETED"])
    operator.sync()
    assert (operator.open(), operator.show("T-2").max_usd) == ({"T-2": "Write it"}, 2.0)
    phone.edit(item, "STATUS:COMPLETED")
    operator.sync()
    assert (operator.show("T-2").status, phone.items("ada")) == ("done", [item])


def test_each_time_of_a_series_is_completed_once(operator, phone):
    operator.add("Water", repeat="daily", due=NINE)
    operator.sync()
    [item] = phone.items("ada")

    def after_sync():
        operator.sync()
        shown = phone.read(item)
        return len(operator.events("task.completed")), shown["DUE"][4:8], shown["STATUS"]

    phone.edit(item, "STATUS:COMPLETED")
    assert after_sync() == (1, "0110", "NEEDS-ACTION")
    phone.add("ada", "Water", "STATUS:COMPLETED")  # as 2Do does it
    phone.edit(item, "DUE:20900111T090000", "DTSTART:20900111T090000")
    assert after_sync() == (2, "0111", "NEEDS-ACTION")
    phone.edit(item, "STATUS:COMPLETED")
    operator.complete("T-1")
    assert after_sync() == (3, "0112", "NEEDS-ACTION")
    phone.edit(item, "DUE:20900109T090000", "DTSTART:20900109T090000")
    assert after_sync() == (3, "0109", "NEEDS-ACTION")
    assert (operator.open(), operator.show().due) == ({"T-1": "Water"}, NINE)


def test_whole_days_zones_and_days_of_the_week_keep_their_meaning(operator, phone):
    lines = {
        "day": ["DUE;VALUE=DATE:20900109"],
        "days": ["DUE:20900110T020000Z", "RRULE:FREQ=WEEKLY;BYDAY=TU,SU"],
        "fortnight": ["DUE;TZID=Europe/Paris:20900109T150000", "RRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=MO"],
    }
    items = {title: phone.add("ada", title, *own) for title, own in lines.items()}
    phone.add("ada", "An appointment", "DTSTART:20900109T090000Z", kind="VEVENT")
    assert operator.sync() is None
    rows = {title: operator.show(task) for task, title in operator.open().items()}
    assert {title: (row.due, row.repeat) for title, row in rows.items()} == {
        "day": (NINE - timedelta(hours=9), None),
        "days": (NINE + timedelta(hours=12), "0 21 * * mon,sat"),
        "fortnight": (NINE, "biweekly"),
    }
    for title in ("day", "fortnight"):
        operator.update(rows[title].id, due=rows[title].due + DAY)
    assert operator.sync() is None
    assert "DUE;VALUE=DATE:20900110" in phone.lines(items["day"])
    assert {"DUE;TZID=Europe/Paris:20900110T150000", "RRULE:FREQ=WEEKLY;INTERVAL=2"} <= {
        *phone.lines(items["fortnight"])
    }


def test_edits_on_both_sides_are_merged_and_a_clash_keeps_both(operator, phone, item):
    phone.edit(item, "SUMMARY:Phone title", "DESCRIPTION:Phone notes", "PRIORITY:1", "CATEGORIES:p")
    operator.update("T-1", title="Board title", notes="Board notes", due=NINE, tags=("b",))
    assert operator.sync() is None
    task, shown = operator.show(), phone.read(item)
    assert (task.title, task.priority, task.due, task.tags) == ("Phone title", "high", NINE, ("b", "p"))
    assert task.notes.startswith("Phone notes\n\n")
    assert task.notes.endswith("\ntitle: Board title\nnotes: Board notes")
    assert (shown["DESCRIPTION"], shown["DUE"]) == (task.notes.replace("\n", "\\n"), "20900109T140000Z")
    report = twodo_health(operator.caller)
    assert (report["ok"], report["sync"]["synced"], report["sync"]["unsent"]) == (True, 1, [])
    assert [(each.task, each.fields) for each in report["sync"]["conflicts"]] == [("T-1", ("title", "notes"))]
    told = [link.text for link in why(operator.caller, "T-1").chain]
    assert "Both sides edited the title and notes of T-1. The phone's edit stands." in told
    assert told[-1] == "The phone updated T-1."


def test_a_completion_and_an_edit_at_once_both_stand(operator, phone, item):
    phone.edit(item, "DESCRIPTION:Three pages.")
    operator.complete("T-1")
    operator.sync()
    shown = phone.read(item)
    assert (shown["STATUS"], shown["DESCRIPTION"], operator.open()) == ("COMPLETED", "Three pages.", {})


def test_a_deletion_goes_both_ways_unless_the_other_side_has_edited_or_needs_the_task(operator, phone):
    for title in ("a", "b", "c", "d", "e"):
        operator.add(title)
    operator.add("f", after=("T-5",))
    operator.sync()
    items = {phone.read(item)["SUMMARY"]: item for item in phone.items("ada")}
    for title in "ace":
        phone.delete(items[title])
    editing.remove_tasks(operator.caller, ["T-2", "T-4"])
    operator.update("T-3", title="c2")
    phone.edit(items["d"], "SUMMARY:d2")
    operator.sync()
    assert sorted(operator.open().values()) == phone.titles("ada") == ["c2", "d2", "e", "f"]


def test_a_list_that_is_deleted_or_wiped_takes_no_task_with_it(operator, phone):
    for title in "abcde":
        operator.add(title)
    operator.sync()
    for lose in (lambda: [phone.lists()["ada"]], lambda: phone.items("ada")):
        for path in lose():
            phone.delete(path)
        operator.sync()
        assert list(operator.open().values()) == phone.titles("ada") == list("abcde")


def test_a_task_stays_itself_when_it_changes_lists(operator, phone, item):
    phone.edit(item, "LOCATION:Home")
    operator.update("T-1", list="_team", priority="high")
    operator.sync()
    [moved] = phone.items("_team")
    assert (phone.items("ada"), phone.read(moved)["LOCATION"], phone.read(moved)["PRIORITY"]) == ([], "Home", "1")
    phone.delete(moved)
    phone.add("ada", "Write the report", "DESCRIPTION:Two pages.")  # under a new UID, as 2Do does it
    operator.sync()
    assert (list(operator.open()), operator.show().list) == (["T-1"], "ada")


def test_other_lists_are_left_alone_until_named_and_what_both_sides_have_is_not_doubled(operator, phone, fleetlog):
    phone.make_list("Errands")
    phone.add("Errands", "Buy milk", "PRIORITY:1")
    operator.add("Buy milk", list="errands", notes="Oat.")
    operator.sync()
    assert operator.events("twodo.seen", "twodo.writing") == []
    fleetlog.set("caldav.lists", '["Errands"]')
    operator.sync()
    [item] = phone.items("Errands")
    assert (list(operator.open()), operator.show().priority, phone.read(item)["DESCRIPTION"]) == (
        ["T-1"],
        "high",
        "Oat.",
    )
    fleetlog.set("caldav.lists", "[]")
    operator.sync()
    assert (list(operator.open()), phone.items("Errands")) == (["T-1"], [item])


def test_scripts_and_workflow_tasks_are_out_of_the_phones_reach(operator, phone, item, fleetlog):
    fleetlog.set("scripts.prune", "true")
    operator.update("T-1", script="prune")
    phone.edit(item, "DESCRIPTION:Other input", "STATUS:COMPLETED")
    step = TaskSpec(title=Text.of("Step"), list="ada", project="/", role=WorkflowRole(workflow="W-1"))
    operator.caller.log.append(AppendRequest([TaskAdded(task="T-2", spec=step)], "test"))
    phone.add("ada", "Step", "DESCRIPTION:Steer", "X-FLEETLOG-SCRIPT:prune")
    operator.sync()
    rows = [operator.show(task) for task in ("T-1", "T-2", "T-3")]
    assert [(row.notes, row.script, row.workflow, row.status) for row in rows] == [
        ("Two pages.", "prune", None, "open"),
        (None, None, "W-1", "open"),
        ("Steer", None, None, "open"),
    ]
    assert phone.titles("ada") == ["Step"]


def test_a_task_with_only_a_start_waits_for_it(operator, phone):
    item = phone.add("ada", "Renew the passport", "DTSTART:20900109T090000")
    operator.sync()
    assert (operator.show().due, operator.show().block_reason.until) == (NINE, NINE)
    operator.update("T-1", due=None)
    operator.sync()
    assert "DTSTART" not in phone.read(item)


@pytest.mark.parametrize(
    ("repeat", "rule"), [("every 3 days", "FREQ=DAILY;INTERVAL=3"), ("every 15 minutes", "FREQ=MINUTELY;INTERVAL=15")]
)
def test_an_interval_goes_both_ways(operator, phone, repeat, rule):
    operator.add("Water", repeat=repeat, due=NINE)
    operator.sync()
    assert phone.read(phone.items("ada")[0])["RRULE"] == rule
    phone.add("ada", "Feed", "DUE:20900109T090000", f"RRULE:{rule}")
    assert operator.sync() is None
    assert [operator.show(task).repeat for task in operator.open()] == [repeat, repeat]
