"""A conversation's project, and what is left of its choices once its agent is removed."""

import pytest

from fleetlog.actors.gateway.tools.forge import forge_set_project
from fleetlog.actors.gateway.tools.team import run_receipt, telegram_history_recent, why
from fleetlog.actors.operations.chat.messages import choose_mode, choose_model, send_message
from fleetlog.actors.operations.chat.session_commands import SessionCommandContext
from fleetlog.actors.operations.chat.session_ids import SessionId
from fleetlog.actors.operations.fleet.agents import remove_agent
from fleetlog.actors.operations.fleet.projects import set_project
from fleetlog.actors.operations.fleet.settings import unset_setting
from fleetlog.actors.operations.memory.message_search import SearchScope, search
from fleetlog.actors.operations.runs.composing import SendOptions
from fleetlog.events.errors import Refused
from fleetlog.events.log.folds import fold
from fleetlog.events.rules.chat.inbox import Inbox
from fleetlog.events.rules.chat.sessions import AgentSessions
from tests.actors.operations.chat.topics import ADAS, BOS, DEV, OWNERS_CHAT
from tests.support.live import records
from tests.support.repository import Repository


def register(fleet, name):
    (folder := fleet.folder / name).mkdir()
    with fleet.caller() as caller:
        set_project(caller, folder, {})
    return folder


def where(fleet, place):
    return fleet.ask(place, 'basename "$PWD"').strip()


def test_turns_and_tasks_follow_the_topics_project_and_the_owners_choice(fleet):
    shop, blog = register(fleet, "shop"), register(fleet, "blog")
    fleet.set("telegram.topics.dev.project", "Shop")
    assert where(fleet, DEV) == "shop"
    fleet.type(DEV, "/todo_add @bo Tidy")
    assert fleet.type(DEV, "/cd blog") == "From the next message here, ada, bo work in the project blog."
    assert "works in the project blog. /cd NAME chooses among shop, blog" in fleet.type(DEV, "/cd", user=7)
    fleet.ask(DEV, "fleetlog task add Write --due 2h")
    assert [fleet.task(name).project for name in ("T-1", "T-2")] == [str(shop), str(blog)]
    assert (where(fleet, DEV), where(fleet, ADAS)) == ("blog", "ada")
    fleet.type(DEV, "/cd ~")
    assert where(fleet, DEV) == "ada"
    fleet.type(DEV, "/cd default")
    assert where(fleet, DEV) == "shop"


def test_cd_and_remind_work_on_the_operators_own_screens(fleet):
    shop = register(fleet, "shop")
    with fleet.operator() as caller:
        run = SessionCommandContext(caller, SessionId("ada", "main")).run_command
        assert "the project shop" in run("/cd Shop").text
        assert "T-1 is due" in run("/remind me to count the stock now").text
    fleet.chat(None, "true")
    assert records(fleet, "run.started")[-1].event.workdir == str(shop)
    assert (fleet.remembered(), fleet.posts()) == ([("ada@main", "⏰ Reminder: count the stock")], [])


def test_only_an_owner_chooses_and_only_what_the_terminal_registered(fleet):
    register(fleet, "shop")
    with pytest.raises(Refused, match="Only an owner"):
        fleet.type(ADAS, "/cd shop", user=7)
    other = Repository(fleet, fleet.folder / "other")
    other.commit({"a.txt": "a\n"})
    with fleet.caller() as caller:
        forge_set_project(caller.acting_for("client/abc"), str(other.folder))
    for typed in ("other", str(other.folder), ".."):
        with pytest.raises(Refused, match="There is no project"):
            fleet.type(ADAS, f"/cd {typed}")
    with fleet.run_in(ADAS) as run, pytest.raises(Refused, match="Only the operator"):
        set_project(run, other.folder, {})


def test_an_agents_message_keeps_the_project_only_in_the_conversation_that_it_came_from(fleet):
    shop = register(fleet, "shop")
    for place in (DEV, BOS):
        fleet.type(place, "/cd shop")
    for place, conversation in ((ADAS, "main"), (ADAS, "topic:dev"), (DEV, "topic:dev")):
        with fleet.run_in(place) as run:
            send_message(run, SendOptions(agent="bo", conversation=conversation), "Look.")
            with pytest.raises(Refused, match="choose the folder"):
                send_message(run, SendOptions(agent="bo", workdir=shop), "Look.")
    fleet.work()
    runs = sorted(
        (each.event.trigger, each.event.workdir) for each in records(fleet, "run.started") if each.event.agent == "bo"
    )
    assert [workdir == str(shop) for _, workdir in runs] == [False, False, True]


def test_a_project_that_is_gone_fails_the_turn_with_its_fix(fleet):
    shop = register(fleet, "shop")
    fleet.type(ADAS, "/cd shop")
    shop.rmdir()
    assert "is gone. Put it back, or choose another with /cd." in where(fleet, ADAS)
    with fleet.caller() as caller:
        unset_setting(caller, "projects.shop")
    assert "shop, is not under [projects]" in where(fleet, ADAS)
    fleet.type(ADAS, "/cd ~")
    assert where(fleet, ADAS) == "ada"


def test_an_agent_with_a_removed_ones_name_starts_afresh(fleet):
    register(fleet, "shop")
    old_run = fleet.write(OWNERS_CHAT, "The word is wombat.")
    fleet.chat(fleet.folder, "true")
    fleet.type(OWNERS_CHAT, "/cd shop")
    with fleet.caller("ada") as old:
        assert search(old, "wombat", SearchScope(private=True), 5)
        assert run_receipt(old, old_run)
    fleet.write(OWNERS_CHAT, "Still waiting: wombat.")
    with fleet.caller() as caller:
        choose_mode(caller, "ada", "private", "bypass")
        choose_model(caller, "ada", "private", "small")
        remove_agent(caller, "ada")
    fleet.cued_agent("ada")
    fleet.set("default_agent", "ada")
    fleet.work()
    assert [record.event.outcome for record in records(fleet, "message.failed")] == ["stopped"]
    with fleet.caller("ada") as new:
        inbox = fold(new.log, Inbox("ada"))
        assert [inbox.history, inbox.modes, inbox.models, inbox.projects] == [{}] * 4
        assert inbox.sessions == AgentSessions()
        assert not search(new, "wombat", SearchScope(private=True), 5)
        assert not telegram_history_recent(new, "ada", session_id="private")
        assert "wombat" not in str(why(new, old_run.removeprefix("r")))
        with pytest.raises(Refused, match="private"):
            run_receipt(new, old_run)
    assert fleet.ask(OWNERS_CHAT, 'echo "$PROMPT" | grep -c wombat; true').strip() == "0"
    with fleet.caller("ada") as new:
        assert len(telegram_history_recent(new, "ada", session_id="private")) == 2
