"""Why no sandbox works on this machine, and how to get one."""

import shutil
from contextlib import suppress
from pathlib import Path

from fleetlog.actors.host.sandbox.bubblewrap import bubblewrap

_SETTINGS = Path("/proc/sys")
_PROFILE = "bwrap-userns-restrict"


def sandbox_problem(agent: str) -> str | None:
    """Explain why bubblewrap does not work, how to fix that, and how to do without. None where it works."""
    if bubblewrap():
        return None
    bubblewrap.cache_clear()  # so that a running fleet notices the fix
    return (
        f"{agent} cannot run without a sandbox, and {_cause_and_fix()}"
        f" Or let it read and change all that you can: `fleetlog config set agents.{agent}.sandbox none`."
    )


def _cause_and_fix() -> str:
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed. Run `sudo apt install bubblewrap passt socat`, or the like."
    if _kernel_setting("kernel/apparmor_restrict_unprivileged_userns") == "1":
        return (
            "AppArmor denies bubblewrap its namespaces. Run `sudo apt install apparmor-profiles &&"
            f" sudo cp /usr/share/apparmor/extra-profiles/{_PROFILE} /etc/apparmor.d/ &&"
            f" sudo apparmor_parser -r /etc/apparmor.d/{_PROFILE}`."
        )
    for name, value in (("kernel/unprivileged_userns_clone", 1), ("user/max_user_namespaces", 15000)):
        if _kernel_setting(name) == "0":
            return f"user namespaces are turned off. Run `sudo sysctl -w {name.replace('/', '.')}={value}`."
    return "bubblewrap cannot make its namespaces here, as in most containers. Allow user namespaces there."


def _kernel_setting(name: str) -> str | None:
    with suppress(OSError):
        return (_SETTINGS / name).read_text().strip()
    return None
