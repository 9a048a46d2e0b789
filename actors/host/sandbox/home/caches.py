"""An agent's own package caches, which last from run to run at the places where tools expect them."""

import os
from contextlib import suppress
from pathlib import Path

from fleetlog.actors.host.sandbox.home.places import OperatorHome
from fleetlog.actors.host.sandbox.mounts import Mount, Mounts
from fleetlog.actors.host.worktrees.leftovers import delete_folder

# Each cache by its usual place, with the folder whose presence shows that the operator uses the tool.
_FOLDERS = {
    ".cache": "",  # uv, pip, poetry, yarn, corepack, deno, pre-commit, Go's builds and most others
    ".npm": "",
    "go/pkg": "go",
    ".cargo/registry": ".cargo",
    ".cargo/git": ".cargo",
    ".m2/repository": ".m2",
    ".m2/wrapper": ".m2",
    ".gradle/caches": ".gradle",
    ".gradle/wrapper": ".gradle",
    ".bun/install/cache": ".bun",
    ".yarn/berry": ".yarn",
    ".conda/pkgs": ".conda",
    ".nuget/packages": ".nuget",
}
_CARGO_LOCKS = (".cargo/.package-cache", ".cargo/.package-cache-mutate")  # shared by runs, as the registry is
# These would lead to the operator's caches.
_CACHE_VARIABLES = (
    *("UV_CACHE_DIR", "PIP_CACHE_DIR", "POETRY_CACHE_DIR", "NPM_CONFIG_CACHE", "npm_config_cache", "YARN_CACHE_FOLDER"),
    *("COREPACK_HOME", "DENO_DIR", "BUN_INSTALL_CACHE_DIR", "GOCACHE", "GOMODCACHE", "CONDA_PKGS_DIRS"),
)


def cache_mounts(layout: OperatorHome, store: Path, pnpm_store: Path) -> Mounts:
    """Create the agent's caches in `store`, and return their mounts.

    Each lies directly in `store`, which no run sees, so that none can be swapped for a link.
    """
    home = layout.home.resolve()
    mounts = Mounts()
    for usual, tool_folder in _FOLDERS.items():
        if not tool_folder or os.path.isdir(layout.actual(tool_folder)):  # noqa: PTH112
            (source := store / _flat(usual)).mkdir(mode=0o700, parents=True, exist_ok=True)
            mounts[home / usual] = Mount(source, writes=True)
    (source := store / "pnpm-store").mkdir(mode=0o700, exist_ok=True)
    mounts[pnpm_store] = Mount(source, writes=True)
    if home / ".cargo/registry" in mounts:
        for usual in _CARGO_LOCKS:
            (source := store / _flat(usual)).touch()
            mounts[home / usual] = Mount(source, writes=True)
    return mounts


def cache_variables(home: Path, pnpm_store: Path) -> dict[str, str]:
    """Return the variables that make tools use the agent's caches. An empty value unsets a variable."""
    return dict.fromkeys(_CACHE_VARIABLES, "") | {
        # Python cannot cache bytecode beside a read-only library, and should leave none in the operator's venv.
        "PYTHONPYCACHEPREFIX": str(home / ".cache/pycache"),
        # No hard link crosses a mount: uv would warn of that, and pnpm would start a store in the project.
        "UV_LINK_MODE": "copy",
        "pnpm_config_store_dir": str(pnpm_store),
    }


def remove_caches(store: Path) -> None:
    """Delete as much of an agent's caches as can be deleted."""
    with suppress(OSError):
        delete_folder(store)


def _flat(usual: str) -> str:
    return usual.replace(".", "").replace("/", "-")
