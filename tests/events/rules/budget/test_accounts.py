import pytest
from msgspec.structs import replace

from fleetlog.events.rules.budget.accounts import ModelAccount, account_of
from fleetlog.events.rules.budget.availability import AccountOutcome, update_parking
from fleetlog.events.rules.fleet.models import chain_for
from fleetlog.events.settings import AgentSettings, Settings, SettingsChanged
from tests.support.given import HOUR
from tests.support.scheduler_story import SchedulerStory, of_type

WORK = AgentSettings(login_dir="~/work")


@pytest.mark.parametrize(
    ("own", "key"),
    [
        ({}, "claude"),
        ({"env": {"CLAUDE_CODE_OAUTH_TOKEN": "${CLAUDE_CODE_OAUTH_TOKEN}", "HOME": "/x"}}, "claude"),
        ({"env": {"ANTHROPIC_API_KEY": "${ADA_KEY}"}}, "claude@ADA_KEY"),
        ({"env": {"ANTHROPIC_API_KEY": "${agents.ada.env.ANTHROPIC_API_KEY}"}}, "claude@ada"),
        ({"env": {"ANTHROPIC_API_KEY": "short"}}, "claude@ada"),
        ({"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}, "claude@bedrock"),
        ({"login_dir": "~/work/"}, "claude@~/work"),
        ({"runner": "codex", "env": {"CODEX_HOME": "/x", "ANTHROPIC_API_KEY": "${K}"}}, "codex@/x"),
        (
            {"runner": "api", "login_dir": "~/work", "env": {"ANTHROPIC_API_KEY": "${ANTHROPIC_API_KEY}"}},
            "api:anthropic",
        ),
        ({"runner": "api", "env": {"ANTHROPIC_API_KEY": "${K}"}}, "api:anthropic@K"),
    ],
)
def test_an_account_is_named_by_its_keys_variable_or_its_logins_folder(own, key):
    settings = Settings(agents={"ada": AgentSettings(**own)})
    assert account_of(settings, "ada", chain_for(settings, settings.agents["ada"])[0]).key == key


def served(world, *agents):
    for agent in agents:
        world.add(agent)
    return sorted(job.agent for job in world.serve())


def test_agents_on_different_accounts_share_no_reading_but_one_from_outside():
    world = SchedulerStory({"ada": AgentSettings(jobs=9), "bo": replace(WORK, jobs=9)})
    world.read(90, account="default")
    assert served(world, "ada", "bo") == ["bo"]
    world.read(90)
    assert served(world, "bo") == []
    world.read(5, account="~/work")
    assert served(world) == ["bo"]


def test_a_limit_parks_only_its_own_account():
    world = SchedulerStory({"ada": AgentSettings(), "bo": WORK})
    world.add("bo")
    world.finish(*world.serve(), outcome="quota", retry_at=world.now + HOUR)
    assert served(world, "ada") == ["ada"]


@pytest.mark.parametrize(("asked", "runs"), [("opus", ["bo", "cy"]), (None, ["bo"])])
def test_a_models_limit_parks_only_that_model_and_whatever_name_led_to_it(asked, runs):
    models = {"ada": "claude-opus-5-6", "bo": "sonnet", "cy": None}
    world = SchedulerStory({name: AgentSettings(model=model) for name, model in models.items()})
    ended = AccountOutcome(ModelAccount("claude", model=asked), "quota", world.now + 120 * HOUR, "opus")
    events = world(*update_parking(world.scheduler.availability, world.scheduler.control, ended, world.now, None))
    assert served(world, *models) == runs
    assert [alert.subject for alert in of_type(events, "alert.raised")] == ["quota/claude (opus)"]
    assert list(world.scheduler.control.alerts) == ["quota/claude (opus)"]


def test_a_models_window_gates_only_that_model():
    world = SchedulerStory({"ada": AgentSettings(model="opus"), "bo": AgentSettings(model="sonnet")})
    world.read(99, model="opus")
    world.read(5)
    assert served(world, "ada", "bo") == ["bo"]


def test_the_alert_on_a_provider_clears_when_no_agent_uses_it():
    world = SchedulerStory()
    world.add()
    world.finish(*world.serve(), outcome="login")
    world.tick()
    assert list(world.scheduler.control.alerts) == ["login/claude"]
    world(SettingsChanged(settings=Settings(agents={"ada": AgentSettings(runner="codex")})))
    world.tick()
    assert world.scheduler.control.alerts == {}
