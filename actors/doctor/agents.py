"""Checks whether an agent's backends would work. No model is called."""

import os
import shutil
from collections.abc import Mapping
from typing import Any

import httpx2

from fleetlog.actors.agent.runners.probe import InstalledAgentCli, output_of
from fleetlog.actors.agent.runners.registry import RUNNERS
from fleetlog.actors.host.http_clients import http_client
from fleetlog.actors.instance.assets.runner_settings import runner_settings
from fleetlog.actors.instance.providers import ModelEndpoint
from fleetlog.actors.instance.secret_providers import resolve_secrets
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.errors import Refused, did_you_mean
from fleetlog.events.log.folds import fold
from fleetlog.events.rules.budget.accounts import account_of
from fleetlog.events.rules.budget.availability import BackendAvailabilityState
from fleetlog.events.settings import BackendSettings

# Where each provider lists its models. Any other is OpenAI-compatible.
_MODEL_LIST_PATHS = {
    "anthropic": "/v1/models?limit=1000",
    "google": "/v1beta/models?pageSize=1000",
    "ollama": "/api/tags",
}


def check_backend(fleet: OpenInstance, agent: str, backend: BackendSettings) -> str:
    """Check that a backend's program or model is there and logged in, and return a summary or refuse."""
    agent_settings = fleet.settings.agents[agent]
    env = fleet.recorder.resolved_environment(agent)
    if agent_settings.workdir and not (folder := fleet.instance.workdir(agent, agent_settings.workdir)).is_dir():
        raise Refused(f"Its work directory {folder} is not there. Create it, or change agents.{agent}.workdir.")
    parking = fold(fleet.log, BackendAvailabilityState()).parking(
        account_of(fleet.settings, agent, backend), fleet.now()
    )
    if parking and parking.outcome == "login":
        raise Refused(
            f"The last run on its account was refused for the login. Log {backend.runner} in again, or renew its key."
        )
    runner = RUNNERS[backend.runner]
    if runner.traits.calls_model:
        endpoint = fleet.recorder.endpoint(agent, backend.model or "")
        return _check_model(
            endpoint, endpoint.key and resolve_secrets(endpoint.key, fleet.recorder.layers(), os.environ)
        )
    if agent_settings.sandbox == "container":
        return "Its program is in the image."
    program = agent_settings.command[0] if runner.traits.runs_command else runner.name
    is_relative = "/" in program and not program.startswith("/")
    command = fleet.instance.workdir(agent, agent_settings.workdir) / program if is_relative else program
    if not (found := shutil.which(command, path=env.get("PATH"))):
        install = runner.traits.install_command
        hint = f"Run `{install}`." if install else "Correct its command."
        raise Refused(f"{program} is not on its PATH. {hint}")
    if runner.traits.runs_command:
        return str(found)
    return _check_cli(str(found), backend, env, runner_settings(fleet.recorder.layers(), runner.settings.layer_file))


def _check_cli(program: str, backend: BackendSettings, env: Mapping[str, str], settings: Mapping[str, Any]) -> str:
    runner = RUNNERS[backend.runner]
    if (printed := output_of([program, "--version"], env)) is None:
        raise Refused(f"{program} does not run. Install it again: {runner.traits.install_command}")
    version = printed.strip().partition("\n")[0]
    cli = InstalledAgentCli(program=program, version=version, model=backend.model, env=env, settings=settings)
    if found := runner.check_access(cli):
        return found
    if not (runner.login and runner.login.status_command):
        return f"{cli.summary}."
    if cli.ask(*runner.login.status_command.split()[1:]) is None:
        raise Refused(f"{cli.summary}, is not logged in. Run `{runner.login.login_command}`.")
    return f"{cli.summary}, and logged in."


def _check_model(endpoint: ModelEndpoint, key: str | None) -> str:
    if endpoint.provider == "anthropic":
        headers = {"x-api-key": key or "", "anthropic-version": "2023-06-01"}
    elif endpoint.provider == "google":
        headers = {"x-goog-api-key": key or ""}
    else:
        headers = {"authorization": f"Bearer {key}"} if key else {}
    try:
        with http_client(endpoint.url, headers=headers, timeout=20) as http:
            response = http.get(endpoint.url + _MODEL_LIST_PATHS.get(endpoint.provider, "/models"))
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise Refused(
            f"Cannot reach {endpoint.url} ({type(error).__name__}). Check that it is up, and its address."
        ) from None
    if response.status_code in (400, 401, 403):
        raise Refused(f"{endpoint.url} refuses the key. Put a valid one in {endpoint.key_var or 'its key_var'}.")
    try:
        listed = response.raise_for_status().json()
        names = [
            str(each.get("id") or each["name"]).removeprefix("models/")
            for each in listed.get("data") or listed.get("models") or ()
        ]
    except (httpx2.HTTPError, ValueError, LookupError, TypeError, AttributeError):
        raise Refused(
            f"{endpoint.url} gave no list of its models (HTTP {response.status_code}). Check its address."
        ) from None
    # The configured name may be an alias for one that ends in a date or a tag.
    aliased = (f"{endpoint.model}-2", f"{endpoint.model}:latest")
    if not any(name == endpoint.model or name.startswith(aliased) for name in names):
        hint = f" Run `ollama pull {endpoint.model}`." if endpoint.provider == "ollama" else " Choose another."
        raise Refused(
            f"{endpoint.provider} has no model {endpoint.model}.{did_you_mean(endpoint.model, names) or hint}"
        )
    return f"{endpoint.provider} has {endpoint.model}."
