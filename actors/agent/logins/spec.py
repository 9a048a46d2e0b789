"""How an agent CLI is logged in."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from msgspec import Struct

from fleetlog.actors.agent.logins.renewal import LoginRenewalRecipe
from fleetlog.actors.host.sandbox.home.places import EnvOverridablePath

# Given the operator's login file and the place of a sandbox's copy, keeps that copy current for the length of a run.
LoginCopier = Callable[[Path, Path], AbstractContextManager[None]]


class LoginSpec(Struct, frozen=True, kw_only=True):
    """One CLI's login: where it is kept, how it is made and checked, and how a sandbox shares it."""

    file: EnvOverridablePath  # JSON
    login_command: str
    status_command: str | None = None  # which succeeds if it is logged in
    key_variables: tuple[str, ...] = ()  # with any of these, the CLI does not use the login
    sharing: LoginRenewalRecipe | LoginCopier  # with a recipe, the copy has no refresh token and the host renews
