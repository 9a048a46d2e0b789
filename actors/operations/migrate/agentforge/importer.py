"""Moving a whole AgentForge instance in, part by part."""

from fleetlog.actors.instance.secrets import known_secrets
from fleetlog.actors.instance.seed import API_KEY, seed_agent
from fleetlog.actors.instance.settings_values import Key
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.fleet.creation import local_zone
from fleetlog.actors.operations.migrate.agentforge.agents import find_agents, plan_agents
from fleetlog.actors.operations.migrate.agentforge.conversations import carry_conversations
from fleetlog.actors.operations.migrate.agentforge.facts import facts_of
from fleetlog.actors.operations.migrate.agentforge.fleet import plan_fleet
from fleetlog.actors.operations.migrate.agentforge.folder import AgentForgeFolder
from fleetlog.actors.operations.migrate.agentforge.leftovers import tell_remains
from fleetlog.actors.operations.migrate.agentforge.notes import notes_of
from fleetlog.actors.operations.migrate.agentforge.plan import ImportPlan
from fleetlog.actors.operations.migrate.agentforge.servers import plan_servers
from fleetlog.actors.operations.migrate.agentforge.tasks import carry_tasks
from fleetlog.actors.operations.migrate.agentforge.topics import plan_topics
from fleetlog.actors.operations.migrate.agentforge.variables import EnvImporter
from fleetlog.actors.operations.migrate.facts import SourceFact, carry_facts
from fleetlog.actors.operations.migrate.files import carry_files
from fleetlog.actors.operations.migrate.migration import Migration, MigrationReport, moving
from fleetlog.actors.operations.migrate.removed_agents import know_former_agents
from fleetlog.actors.operations.migrate.secrets import carry_secrets
from fleetlog.actors.operations.migrate.settings import carry_settings
from fleetlog.actors.operations.views import OnProgress
from fleetlog.events.settings import Settings


def import_agentforge(
    caller: Caller, folder: AgentForgeFolder, on_progress: OnProgress = lambda *_: None, *, dry_run: bool = False
) -> MigrationReport:
    """The fleet is paused before the first thing is added."""
    with moving(caller, folder.root, on_progress, dry_run=dry_run, pauses=True) as move:
        plan = _planned(move, folder)
        settings = _carry_setup(plan)
        carry_files(move, notes_of(move, folder, list(plan.configs)), "file")
        if move.report.added and not dry_run:
            for agent in plan.configs.keys() & settings.agents.keys():
                seed_agent(caller.instance, agent)
            caller.recorder.record_notes()
        facts = list[SourceFact]()
        with move.despite_damage():
            facts += facts_of(move)
        carry_facts(move, facts)
        know_former_agents(move, {fact.agent for fact in facts if fact.agent})
        carry_tasks(move, folder.twodo, list(settings.agents))
        carry_conversations(move, settings)
        tell_remains(plan)
    return move.report


def _planned(move: Migration, folder: AgentForgeFolder) -> ImportPlan:
    plan = ImportPlan(move, folder, EnvImporter(folder))
    find_agents(plan)
    plan_fleet(plan)
    plan_agents(plan)
    plan_topics(plan)
    for agent, config in plan.configs.items():
        plan_servers(plan, agent, config)
    return plan


def _carry_setup(plan: ImportPlan) -> Settings:
    """Secrets come first, so that they are masked in all that follows."""
    move, before, secrets = plan.move, plan.move.caller.settings, plan.variables.for_env_file
    move.caller.log.masker.learn(known_secrets(secrets, before, plan.folder.env))
    # Until an instance has an agent, its key and its zone are only what `init` came up with.
    is_new = not before.agents
    guessed: set[Key] = {("timezone",)} if is_new and before.timezone == local_zone() else set()
    carry_secrets(move, secrets, {API_KEY} if is_new else set())
    after = carry_settings(move, plan.wishes, secrets, guessed)
    if after.timezone != before.timezone:
        move.advise(f"The time zone is AgentForge's, {after.timezone}. `fleetlog config set timezone` changes it.")
    if walled := [name for name, own in after.agents.items() if name not in before.agents and own.sandbox != "none"]:
        move.advise(f"In a sandbox, as new agents are: {', '.join(walled)}. agents.NAME.sandbox changes that.")
    return after
