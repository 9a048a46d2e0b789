"""What an AgentForge instance has that stays behind, and what its operator should know."""

from fleetlog.actors.operations.migrate.agentforge.config import AgentForgeImportFile
from fleetlog.actors.operations.migrate.agentforge.plan import ImportPlan

_NOT_IMPORTED = {
    "data/mcp-oauth-clients.json": "Enroll each client again, with `fleetlog mcp enroll`.",
    "data/token_budget": "The gate takes its own readings here.",
    "data/events.db": "Event sources have no place here.",
    "commands": "Write those that you need as commands under .agents/.",
    "agents/*/commands": "Write those that you need as commands under .agents/.",
    "agents/*/.claude": "Move the skills that you need under .agents/.",
    "git-repos": "Clone them again, and set agents.NAME.workdir.",
}


def report_leftovers(plan: ImportPlan) -> None:
    """Add to the report all that was not imported, and what has another name here."""
    migration = plan.migration
    root = plan.folder.root
    variables = plan.variables
    migration.report.left_out += plan.folder.problems
    for config in (plan.folder.bot, *plan.configs.values()):
        if rest := config.rest():
            migration.leave_out(f"{config.file}: no setting here takes {', '.join(rest)}.")
    if variables.obsolete:
        migration.leave_out(f"Only AgentForge needs {', '.join(variables.obsolete)}.")
    for pattern, hint in _NOT_IMPORTED.items():
        for found in sorted(root.glob(pattern)):
            if found.is_file() or any(found.glob("*")):
                migration.leave_out(f"{found}. {hint}")
    for file in sorted(root.glob("agents/[!_]*/cron/*/config.json")):
        with migration.tolerating_damage():
            if AgentForgeImportFile.read(file).take(bool, "enabled") is not False:
                migration.leave_out(f"The cron job {file.parent}. `fleetlog task add --repeat` makes one.")
    for old, new in variables.renamed.items():
        if old != new:
            migration.advise(f"{old} is {new} here.")
    if names := variables.not_granted:
        migration.advise(
            f"Agents no longer inherit these variables of .env: {', '.join(names)}. Grant one with"
            f" `fleetlog config set agents.NAME.env.{names[0]} '${{{names[0]}}}'`."
        )
