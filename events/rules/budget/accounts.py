"""The account that a run is booked to. Quota, parking and billing belong to an account, and not to its backend."""

import re

from msgspec import Struct

from fleetlog.events.rules.fleet.models import PROVIDERS, backend_name, chain_for
from fleetlog.events.runners import traits_of
from fleetlog.events.runs import DEFAULT_ACCOUNT
from fleetlog.events.settings import AgentSettings, BackendSettings, Settings

DEFAULT_MODEL = "default"  # stands for whichever model a CLI takes when it is given none
OPERATORS_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"  # in .env, it is the operator's own login
SWITCHED_OFF = ("", "0", "false")


class ModelAccount(Struct, frozen=True):
    """One login or key of a backend, and the model that is asked of it."""

    backend: str
    name: str = DEFAULT_ACCOUNT
    model: str | None = None

    @property
    def key(self) -> str:
        """The account's name for people and in an alert's subject, such as `claude` or `claude@WORK_TOKEN`."""
        return self.backend if self.name == DEFAULT_ACCOUNT else f"{self.backend}@{self.name}"

    def is_under(self, limited: str | None) -> bool:
        """Say whether a limit on the models with this in their name, or with None on all, applies."""
        return limited is None or limited in (self.model or DEFAULT_MODEL).lower()


def account_of(settings: Settings, agent: str, backend: BackendSettings) -> ModelAccount:
    """Return the account that an agent uses on one of its backends."""
    name = backend_name(backend.runner, backend.model)
    own = _own_account(settings, agent, settings.agents.get(agent, AgentSettings()), backend)
    return ModelAccount(name, own or DEFAULT_ACCOUNT, backend.model)


def accounts_in_use(settings: Settings) -> dict[ModelAccount, str]:
    """Return each account in an agent's chain, with no model, and the first agent that uses it."""
    found: dict[ModelAccount, str] = {}
    for agent, agent_settings in settings.agents.items():
        for account in (account_of(settings, agent, backend) for backend in chain_for(settings, agent_settings)):
            found.setdefault(ModelAccount(account.backend, account.name), agent)
    return found


def _own_account(settings: Settings, agent: str, agent_settings: AgentSettings, backend: BackendSettings) -> str | None:
    """Name an agent's own key by its variable in .env, or its own login by its folder."""
    traits = traits_of(backend.runner)
    env = agent_settings.env
    if cloud := next((name for name in traits.cloud_variables if env.get(name, "") not in SWITCHED_OFF), None):
        return cloud.rpartition("_")[2].lower()
    variables = _key_variables(settings, backend) if traits.calls_model else traits.key_variables
    if variable := next(filter(env.get, variables), None):
        reference = re.fullmatch(r"\$\{((?!agents\.)[^}]+)\}", env[variable])
        is_the_fleets = reference and reference[1] == variable and (traits.calls_model or variable == OPERATORS_TOKEN)
        return None if is_the_fleets else reference[1] if reference else agent
    if not traits.package:
        return None
    folder = env.get(traits.home_variable or "") or env.get("HOME") or agent_settings.login_dir
    return folder.rstrip("/") if folder else None


def _key_variables(settings: Settings, backend: BackendSettings) -> tuple[str, ...]:
    provider = (backend.model or "").partition(":")[0]
    if provider in settings.providers and (variable := settings.providers[provider].key_var):
        return (variable,)
    return PROVIDERS[provider].key_vars if provider in PROVIDERS else ()
