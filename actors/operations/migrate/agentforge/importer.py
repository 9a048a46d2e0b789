"""Imports a whole AgentForge instance, part by part."""

from fleetlog.actors.instance.secrets import known_secrets
from fleetlog.actors.instance.seed import API_KEY, seed_agent
from fleetlog.actors.instance.settings_values import Key
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.fleet.creation import local_zone
from fleetlog.actors.operations.migrate.agentforge.agents import find_agents, plan_agents
from fleetlog.actors.operations.migrate.agentforge.conversations import import_conversations
from fleetlog.actors.operations.migrate.agentforge.facts import facts_of
from fleetlog.actors.operations.migrate.agentforge.fleet import plan_fleet
from fleetlog.actors.operations.migrate.agentforge.folder import AgentForgeInstallation
from fleetlog.actors.operations.migrate.agentforge.leftovers import report_leftovers
from fleetlog.actors.operations.migrate.agentforge.notes import notes_of
from fleetlog.actors.operations.migrate.agentforge.plan import ImportPlan
from fleetlog.actors.operations.migrate.agentforge.servers import plan_servers
from fleetlog.actors.operations.migrate.agentforge.tasks import import_tasks
from fleetlog.actors.operations.migrate.agentforge.topics import plan_topics
from fleetlog.actors.operations.migrate.agentforge.variables import EnvImporter
from fleetlog.actors.operations.migrate.facts import FactToImport, import_facts
from fleetlog.actors.operations.migrate.files import import_files
from fleetlog.actors.operations.migrate.migration import DataImport, DataImportReport, open_migration
from fleetlog.actors.operations.migrate.removed_agents import record_former_agents
from fleetlog.actors.operations.migrate.secrets import import_secrets
from fleetlog.actors.operations.migrate.settings import import_settings
from fleetlog.actors.operations.views import OnProgress
from fleetlog.events.settings import Settings


def import_agentforge(
    caller: Caller, folder: AgentForgeInstallation, on_progress: OnProgress = lambda *_: None, *, dry_run: bool = False
) -> DataImportReport:
    """Import an AgentForge instance. The fleet is paused before the first thing is added."""
    with open_migration(caller, folder.root, on_progress, dry_run=dry_run, pauses=True) as migration:
        plan = _make_plan(migration, folder)
        settings = _import_configuration(plan)
        import_files(migration, notes_of(migration, folder, list(plan.configs)), "file")
        if migration.report.added and not dry_run:
            for agent in plan.configs.keys() & settings.agents.keys():
                seed_agent(caller.instance, agent)
            caller.recorder.record_notes()
        facts = list[FactToImport]()
        with migration.tolerating_damage():
            facts += facts_of(migration)
        import_facts(migration, facts)
        record_former_agents(migration, {fact.agent for fact in facts if fact.agent})
        import_tasks(migration, folder.twodo, list(settings.agents))
        import_conversations(migration, settings)
        report_leftovers(plan)
    return migration.report


def _make_plan(migration: DataImport, folder: AgentForgeInstallation) -> ImportPlan:
    plan = ImportPlan(migration, folder, EnvImporter(folder))
    find_agents(plan)
    plan_fleet(plan)
    plan_agents(plan)
    plan_topics(plan)
    for agent, config in plan.configs.items():
        plan_servers(plan, agent, config)
    return plan


def _import_configuration(plan: ImportPlan) -> Settings:
    """Import the secrets, then the settings. Secrets come first, so that they are masked in all that follows."""
    migration = plan.migration
    before = migration.caller.settings
    secrets = plan.variables.for_env_file
    migration.caller.log.masker.learn(known_secrets(secrets, before, plan.folder.env))
    # Until an instance has an agent, its key and its zone are only what `init` came up with.
    is_new = not before.agents
    guessed: set[Key] = {("timezone",)} if is_new and before.timezone == local_zone() else set()
    import_secrets(migration, secrets, {API_KEY} if is_new else set())
    after = import_settings(migration, plan.wanted_settings, secrets, guessed)
    if after.timezone != before.timezone:
        migration.advise(f"The time zone is AgentForge's, {after.timezone}. `fleetlog config set timezone` changes it.")
    added = [name for name in after.agents if name not in before.agents]
    if sandboxed := [name for name in added if after.agents[name].sandbox != "none"]:
        migration.advise(f"In a sandbox, as new agents are: {', '.join(sandboxed)}. agents.NAME.sandbox changes that.")
    return after
