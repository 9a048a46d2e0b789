"""Plans each agent's backends and identities."""

import re

from fleetlog.actors.instance.identity import agent_variable
from fleetlog.actors.operations.migrate.agentforge.config import AgentForgeImportFile
from fleetlog.actors.operations.migrate.agentforge.folder import name_for, resolve_source_path
from fleetlog.actors.operations.migrate.agentforge.plan import ImportPlan

Chain = list[tuple[str, str]]  # backends, each with its model

_APP = {
    "app_id_env_var": "GITHUB_APP_ID",
    "app_key_file_env_var": "GITHUB_APP_KEY_FILE",
    "installation_id_env_var": "GITHUB_APP_INSTALLATION_ID",
}


def find_agents(plan: ImportPlan) -> None:
    """Add to the plan the agents that the bot's topics name, and those that have a folder."""
    bot = plan.folder.bot
    named = [bot.peek(str, "threads", thread, "name") or "" for thread in bot.names("threads")]
    for agent in filter(None, (*map(name_for, named), *plan.folder.agents)):
        file = plan.folder.agents.get(agent, plan.folder.root / "agents" / agent) / "config.json"
        plan.configs[agent] = AgentForgeImportFile(file)
        plan.wanted_settings["agents", agent] = {}
        with plan.migration.tolerating_damage():
            plan.configs[agent] = AgentForgeImportFile.read(file)


def plan_agents(plan: ImportPlan) -> None:
    bot = plan.folder.bot
    topic_chains = dict[str, Chain]()
    default_chain = _chain(bot, "claude") or [("", "sonnet")]
    for thread in bot.names("threads"):
        agent = name_for(bot.peek(str, "threads", thread, "name") or "")
        topic_chains[agent] = topic_chains.get(agent) or _chain(bot, "threads", thread)
    for agent, config in plan.configs.items():
        config.take(str, "name")
        chain = _chain(config, "claude") or topic_chains.get(agent) or default_chain
        first, *others = (_backend(*backend) for backend in chain)
        plan.want_setting(first[0], "agents", agent, "runner")
        plan.want_setting(first[1], "agents", agent, "model")
        plan.want_setting([":".join(filter(None, backend)) for backend in others], "agents", agent, "fallback")
        _plan_work(plan, agent, config)
        _plan_linear(plan, agent, config)
        _plan_github(plan, agent, config)


def _chain(config: AgentForgeImportFile, *key: str) -> Chain:
    models = config.take_all(dict, *key, "models")
    single = config.take(str, *key, "backend") or "", config.take(str, *key, "model") or ""
    chain = [(str(backend.get("backend") or ""), str(backend.get("model") or "")) for backend in models]
    return [backend for backend in chain or [single] if any(backend)]


def _backend(backend: str, model: str) -> tuple[str, str]:
    backend = backend.strip().lower() or ("ollama" if ":" in model and not model.startswith("claude") else "claude")
    return ("api", f"ollama:{model}") if backend == "ollama" else (backend, model)


def _plan_work(plan: ImportPlan, agent: str, config: AgentForgeImportFile) -> None:
    is_on = [config.take(bool, "heartbeat_enabled")]
    with plan.migration.tolerating_damage():
        is_on.append(AgentForgeImportFile.read(config.file.parent / "data/state.json").take(bool, "active"))
    if False in is_on:
        plan.want_setting(0, "agents", agent, "jobs")
    if typed := config.take(str, "claude", "working_directory"):
        folder = resolve_source_path(plan.folder.root, plan.folder.env, typed)
        if folder.is_dir() and not folder.resolve().is_relative_to(plan.folder.root):
            plan.want_setting(str(folder), "agents", agent, "workdir")
        else:
            plan.migration.leave_out(
                f"{agent}'s folder {typed} is missing, or in the source. Set agents.{agent}.workdir."
            )


def _plan_linear(plan: ImportPlan, agent: str, config: AgentForgeImportFile) -> None:
    key = ("integrations", "linear")
    name = agent_variable(agent, "LINEAR_AUTH")
    is_on = config.take(bool, *key, "enabled")
    has_heartbeat = config.take(bool, *key, "heartbeat")
    is_set = plan.variables.rename(config.take(str, *key, "auth_env_var") or name, name)
    if is_on:
        plan.want_setting(True, "agents", agent, "linear", "enabled")
        plan.want_setting(has_heartbeat, "agents", agent, "linear", "heartbeat")
        if not is_set:
            plan.migration.leave_out(
                f"{agent} has a Linear identity whose key .env lacks. Add it to .env here as {name}."
            )


def _plan_github(plan: ImportPlan, agent: str, config: AgentForgeImportFile) -> None:
    key = ("integrations", "github")
    variables = plan.variables
    if not config.take(bool, *key, "enabled"):
        return
    slug = config.take(str, *key, "app_slug")
    token = config.take(str, *key, "token_env_var")
    name, email = (config.take(str, *key, "git_identity", part) or "" for part in ("name", "email"))
    for field, suffix in _APP.items():
        variables.rename(config.take(str, *key, field) or agent_variable(agent, suffix), agent_variable(agent, suffix))
    if token and (granted := variables.use(token)):
        plan.want_setting(f"${{{granted}}}", "agents", agent, "env", "GH_TOKEN")
    elif token:
        plan.migration.leave_out(f"{config.file} names a GitHub token that .env lacks. Grant {agent} one as GH_TOKEN.")
    elif slug:
        plan.want_setting(slug.lower().removesuffix("[bot]"), "agents", agent, "github", "app")
        _plan_key_file(plan, agent)
        if bot := re.match(r"(\d+)\+.*\[bot\]@", email):
            plan.want_setting(int(bot[1]), "agents", agent, "github", "bot_id")
            return
    for role in ("AUTHOR", "COMMITTER") if name and email else ():
        plan.want_setting(name, "agents", agent, "env", f"GIT_{role}_NAME")
        plan.want_setting(email, "agents", agent, "env", f"GIT_{role}_EMAIL")


def _plan_key_file(plan: ImportPlan, agent: str) -> None:
    name = agent_variable(agent, "GITHUB_APP_KEY_FILE")
    placed = plan.variables.placed
    if name in placed:
        placed[name] = str(resolve_source_path(plan.folder.root, plan.folder.env, placed[name]))
        plan.migration.advise(
            f"{agent}'s GitHub App reads its key from {placed[name]}. Keep that file, or change {name}."
        )
    else:
        plan.migration.leave_out(f"{agent} has a GitHub App whose key .env lacks. Add its path to .env here as {name}.")
