"""Creating an instance, and its first agent."""

import shutil
import warnings
from contextlib import suppress

from msgspec.structs import asdict

from fleetlog.actors.instance.folder import Instance
from fleetlog.actors.instance.providers import default_url
from fleetlog.actors.instance.seed import seed_instance
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.fleet.agents import create_agent
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.errors import Refused
from fleetlog.events.rules.fleet.models import PROVIDERS
from fleetlog.events.runners import AGENT_CLIS, traits_of
from fleetlog.events.settings import BackendSettings

FIRST_AGENT = "assistant"
HOW_TO_GET_A_RUNNER = (
    "There is no agent yet, since no agent CLI, API key or Ollama was found. Install a CLI, and log in to it:\n"
    + "".join(f"  {traits_of(name).install_command}\n" for name in AGENT_CLIS)
    + "Or put ANTHROPIC_API_KEY, OPENAI_API_KEY or GEMINI_API_KEY in the instance's .env,"
    + " or start Ollama and pull a model.\n"
    + "Then run `fleetlog agent create NAME`. Any other program can be an agent too, with --command."
)


def create_instance(instance: Instance) -> bool:
    """Add whatever an instance lacks. True if there was none."""
    is_new = not instance.exists()
    seed_instance(instance, local_zone())
    return is_new


def create_first_agent(caller: Caller) -> str | None:
    found = usable_backend(caller)
    return create_agent(caller, FIRST_AGENT, asdict(found)) if found else None


def usable_backend(fleet: OpenInstance) -> BackendSettings | None:
    """Find a backend that works here: an agent CLI, else a provider whose key is set, else a model of Ollama's."""
    if runner := next(filter(shutil.which, AGENT_CLIS), None):
        return BackendSettings(runner=runner)
    keyed = (each.first_model for each in PROVIDERS.values() if any(map(fleet.recorder.secret, each.key_vars)))
    model = next(keyed, None) or _model_of_ollama(default_url("ollama", fleet.recorder.secret))
    return BackendSettings(runner="api", model=model) if model else None


def _model_of_ollama(url: str) -> str | None:
    import httpx2

    from fleetlog.actors.host.http_clients import http_client

    with (
        suppress(httpx2.HTTPError, httpx2.InvalidURL, Refused, ValueError, LookupError, TypeError),
        http_client(url, timeout=2) as http,
    ):
        names = [each["name"] for each in http.get(f"{url}/api/tags").json()["models"]]
        return next((f"ollama:{name}" for name in names if "embed" not in name), None)
    return None


def local_zone() -> str:
    from tzlocal import get_localzone_name

    try:
        with warnings.catch_warnings(action="ignore"):
            return get_localzone_name() or "UTC"
    except (LookupError, ValueError):
        return "UTC"
