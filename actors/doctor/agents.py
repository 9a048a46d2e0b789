"""Whether an agent's backends and sandbox would work. No model is called."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

import httpx2

from fleetlog.actors.agent.runners.codex_keys import key_variable, needs_login
from fleetlog.actors.host.http_clients import http_client
from fleetlog.actors.host.programs import LOGINS
from fleetlog.actors.instance.assets.runner_settings import runner_settings
from fleetlog.actors.instance.providers import ModelEndpoint
from fleetlog.actors.instance.secret_providers import resolved
from fleetlog.actors.operations.open_instance import OpenInstance
from fleetlog.events.errors import Refused, did_you_mean
from fleetlog.events.log.folds import fold
from fleetlog.events.rules.budget.availability import BackendAvailability
from fleetlog.events.rules.fleet.models import backend_name
from fleetlog.events.settings import RUNNER_PACKAGES, Backend

_PATIENCE_S = 60
# Where each provider lists its models. Any other is OpenAI-compatible.
_LISTS = {"anthropic": "/v1/models?limit=1000", "google": "/v1beta/models?pageSize=1000", "ollama": "/api/tags"}


def check_backend(fleet: OpenInstance, agent: str, backend: Backend) -> str:
    own, env = fleet.settings.agents[agent], fleet.recorder.revealed_environment(agent)
    if own.workdir and not (folder := fleet.instance.workdir(agent, own.workdir)).is_dir():
        raise Refused(f"Its work directory {folder} is not there. Create it, or change agents.{agent}.workdir.")
    parking = fold(fleet.log, BackendAvailability()).parking(backend_name(backend.runner, backend.model), fleet.now())
    if parking and parking.outcome == "login":
        raise Refused(f"Its last run was refused for its login. Log {backend.runner} in again, or renew its key.")
    if backend.runner == "api":
        endpoint = fleet.recorder.endpoint(agent, backend.model or "")
        return _model(endpoint, endpoint.key and resolved(endpoint.key, fleet.recorder.layers(), os.environ))
    if own.sandbox == "container":
        return "Its program is in the image."
    program = backend.runner if backend.runner != "command" else own.command[0]
    is_relative = "/" in program and not program.startswith("/")
    if not (
        found := shutil.which(
            fleet.instance.workdir(agent, own.workdir) / program if is_relative else program, path=env.get("PATH")
        )
    ):
        package = RUNNER_PACKAGES.get(backend.runner)
        raise Refused(
            f"{program} is not on its PATH. {f'Run `npm install -g {package}`.' if package else 'Correct its command.'}"
        )
    if backend.runner == "command":
        return str(found)
    return _cli(str(found), backend, env, runner_settings(fleet.recorder.layers(), backend.runner))


def _cli(program: str, backend: Backend, env: Mapping[str, str], settings: Mapping[str, Any]) -> str:
    if (version := _printed([program, "--version"], env)) is None:
        raise Refused(f"{program} does not run. Install it again: npm install -g {RUNNER_PACKAGES[backend.runner]}")
    told = f"{version.strip().partition(chr(10))[0]}, with {backend.model or 'its default model'}"
    if backend.runner == "opencode":
        # It lists only the models of the providers that it is logged in to.
        models = (_printed([program, "models"], env) or "").split()
        if not models or (backend.model and backend.model not in models):
            way_out = did_you_mean(backend.model or "", models) or " Run `opencode auth login`."
            raise Refused(f"It does not offer {backend.model or 'any model'}.{way_out}")
        return f"{told}."
    if backend.runner == "codex" and (variable := key_variable(env, settings)):
        if not env.get(variable):
            raise Refused(f"{told}, needs {variable} for its provider. Grant that in the agent's env.")
        return f"{told}, and the key in {variable}."
    if backend.runner == "codex" and not needs_login(env, settings):
        return f"{told}, on a provider that needs no login."
    asks, logs_in = LOGINS[backend.runner]
    if _printed([program, *asks.split()[1:]], env) is not None:
        return f"{told}, and logged in."
    raise Refused(f"{told}, is not logged in. Run `{logs_in}`.")


def _printed(argv: Sequence[str], env: Mapping[str, str]) -> str | None:
    """None if it fails."""
    try:
        done = subprocess.run(
            argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE_S, cwd="/"
        )
    except subprocess.TimeoutExpired:
        return None
    return None if done.returncode else done.stdout.decode(errors="replace")


def _model(endpoint: ModelEndpoint, key: str | None) -> str:
    headers = {"authorization": f"Bearer {key}"} if key else {}
    if endpoint.provider in ("anthropic", "google"):
        headers = (
            {"x-api-key": key or "", "anthropic-version": "2023-06-01"}
            if endpoint.provider == "anthropic"
            else {"x-goog-api-key": key or ""}
        )
    try:
        with http_client(endpoint.url, headers=headers, timeout=20) as http:
            answer = http.get(endpoint.url + _LISTS.get(endpoint.provider, "/models"))
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise Refused(
            f"Cannot reach {endpoint.url} ({type(error).__name__}). Check that it is up, and its address."
        ) from None
    if answer.status_code in (400, 401, 403):
        raise Refused(f"{endpoint.url} refuses the key. Put a valid one in {endpoint.key_var or 'its key_var'}.")
    try:
        listed = answer.raise_for_status().json()
        names = [
            str(each.get("id") or each["name"]).removeprefix("models/")
            for each in listed.get("data") or listed.get("models") or ()
        ]
    except (httpx2.HTTPError, ValueError, LookupError, TypeError, AttributeError):
        raise Refused(
            f"{endpoint.url} gave no list of its models (HTTP {answer.status_code}). Check its address."
        ) from None
    # An alias stands for a name that goes on with a date or a tag.
    if not any(
        name == endpoint.model or name.startswith((f"{endpoint.model}-2", f"{endpoint.model}:latest")) for name in names
    ):
        way_out = f" Run `ollama pull {endpoint.model}`." if endpoint.provider == "ollama" else " Choose another."
        raise Refused(
            f"{endpoint.provider} has no model {endpoint.model}.{did_you_mean(endpoint.model, names) or way_out}"
        )
    return f"{endpoint.provider} has {endpoint.model}."
