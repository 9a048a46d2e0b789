"""Plans the fleet's own settings: its zone, budget, gateway and chats."""

from fleetlog.actors.instance.seed import API_KEY
from fleetlog.actors.operations.chat.telegram_bots import token_name
from fleetlog.actors.operations.migrate.agentforge.folder import ZONE
from fleetlog.actors.operations.migrate.agentforge.plan import ImportPlan
from fleetlog.events.rules.budget.gate import FACTORS
from fleetlog.events.telegram import SHARED_BOT

_BUDGET = {"enabled": bool, "mode": str, "hard_cap_pct": float, "tolerance_pct": float, "drain_hours": float}
_SETTINGS = {
    "AGENTFORGE_MCP_PUBLIC_URL": ("http", "public_url"),
    "AGENTFORGE_API_PORT": ("http", "port"),
    "AGENTFORGE_MCP_OAUTH_REDIRECT_ALLOWLIST": ("oauth", "redirect_allowlist"),
}


def plan_fleet(plan: ImportPlan) -> None:
    bot = plan.folder.bot
    variables = plan.variables
    plan.want_setting(ZONE.key, "timezone")
    for name, kind in _BUDGET.items():
        plan.want_setting(bot.take(kind, "token_budget", name), "budget", name)
    for tier in FACTORS:
        source, _, level = tier.partition(":")
        table = "task_factors" if source == "2do" else "issue_factors"
        plan.want_setting(bot.take(float, "token_budget", "level_factors", tier), "budget", table, level)
    if minutes := bot.take(int, "heartbeat", "interval_minutes"):
        plan.want_setting(f"{minutes}m", "heartbeat", "interval")
    plan.want_setting("60m", "heartbeat", "early_start")  # as AgentForge does, with no setting
    for name, key in _SETTINGS.items():
        plan.want_setting(variables.as_setting(name), *key)
    keys = ("AGENTFORGE_MCP_KEY", bot.take(str, "api", "token_env_var") or "AGENTFORGE_API_KEY")
    for name in keys:
        if variables.rename(name, API_KEY):
            break
    _plan_bots(plan)
    _plan_chats(plan)


def _plan_bots(plan: ImportPlan) -> None:
    for bot, config in {SHARED_BOT: plan.folder.bot, **plan.configs}.items():
        named = config.take(str, "telegram", "token_env_var")
        name = token_name(bot)
        default_names = ("AGENTFORGE_TELEGRAM_TOKEN", "TELEGRAM_TOKEN") if bot == SHARED_BOT else (name,)
        is_set = any(plan.variables.rename(each, name) for each in ((named,) if named else default_names))
        if token := config.take(str, "telegram", "token"):
            plan.variables.placed[f"OLD_{name}" if is_set else name] = token
        elif named and not is_set:
            plan.migration.leave_out(
                f"{config.file} names a bot's token that .env lacks. Add it to .env here as {name}."
            )
        config.take(str, "telegram", "bot_username")  # Telegram is asked for it


def _plan_chats(plan: ImportPlan) -> None:
    configs = (plan.folder.bot, *plan.configs.values())
    chats = [config.take_all(int, "telegram", "allowed_chat_ids") for config in configs]
    chats = [
        its_chats + config.take_all(int, "telegram", "private_chat_id")
        for its_chats, config in zip(chats, configs, strict=True)
    ]
    allowed = list(dict.fromkeys(chat for its_chats in chats for chat in its_chats))
    plan.want_setting(allowed, "telegram", "allowed_chat_ids")
    for agent, its_chats in zip(plan.configs, chats[1:], strict=True):
        if its_chats and (more := [str(chat) for chat in allowed if chat not in its_chats]):
            plan.migration.advise(
                f"telegram.allowed_chat_ids is the whole fleet's, so {agent} also hears {', '.join(more)}."
            )
    owners = (owner for config in configs for owner in config.take_all(int, "telegram", "owner_user_ids"))
    plan.want_setting(list(dict.fromkeys(owners)), "telegram", "owner_user_ids")
    groups = [group for config in configs if (group := config.take(int, "telegram", "group_chat_id"))]
    in_env = plan.variables.as_setting("TELEGRAM_GROUP_CHAT_ID")
    plan.want_setting(groups[0] if groups else in_env, "telegram", "group_chat_id")
    if len(set(groups)) > 1:
        plan.migration.leave_out(
            f"The agents name several Telegram groups. Only the topics of {groups[0]} are known here."
        )
