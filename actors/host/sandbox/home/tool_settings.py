"""The settings of package managers and version managers: their registries and versions, without their tokens."""

import json
import os
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tomlkit

from fleetlog.actors.host.sandbox.home.places import OperatorHome
from fleetlog.actors.host.sandbox.home.scrubbing import SecretScrubber
from fleetlog.actors.host.sandbox.home.tools import InstalledToolFinder
from fleetlog.actors.host.sandbox.home.view import HomeAllowList

# Each file by its usual place, with the variable through which its tool takes a registry's token.
_FILES = {
    **dict.fromkeys((".npmrc", ".config/pnpm/rc", "/etc/npmrc", "/usr/etc/npmrc", "/usr/local/etc/npmrc"), "NPM_TOKEN"),
    **dict.fromkeys((".yarnrc", ".yarnrc.yml"), "YARN_NPM_AUTH_TOKEN"),
    **dict.fromkeys((".bunfig.toml", ".config/.bunfig.toml"), "NPM_CONFIG_TOKEN"),
    **dict.fromkeys((".config/pip/pip.conf", ".pip/pip.conf", "/etc/pip.conf"), "PIP_INDEX_URL"),
    **dict.fromkeys((".config/uv/uv.toml", "/etc/uv/uv.toml"), "UV_DEFAULT_INDEX"),
    **dict.fromkeys((".cargo/config.toml", ".cargo/config"), "CARGO_REGISTRIES_NAME_TOKEN"),
    ".config/pypoetry/config.toml": "POETRY_HTTP_BASIC_NAME_PASSWORD",
    ".config/go/env": "GOPROXY",
    **dict.fromkeys((".condarc", ".mambarc", ".config/pdm/config.toml", ".m2/settings.xml", ".gemrc"), "NAME"),
    **dict.fromkeys((".gradle/gradle.properties", ".config/mise/config.toml", ".config/mise/conf.d/*.toml"), "NAME"),
    **dict.fromkeys((".config/uv/.python-version", ".config/ruff/ruff.toml", ".asdfrc"), "NAME"),
}
_MOVED_BY = {
    "NPM_CONFIG_USERCONFIG": "NPM_TOKEN",
    "PIP_CONFIG_FILE": "PIP_INDEX_URL",
    "UV_CONFIG_FILE": "UV_DEFAULT_INDEX",
}
# Tools look for these in each folder above the project.
_ABOVE_A_PROJECT = (
    *(".python-version", ".node-version", ".nvmrc", ".ruby-version", ".java-version", ".go-version", ".tool-versions"),
    *("rust-toolchain", "rust-toolchain.toml", "mise.toml", ".mise.toml", ".editorconfig"),
)
_CERTIFICATES = (
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT"),
    "GIT_SSL_CAINFO",
)
_CERTIFICATE_SETTING = re.compile(r"^\s*(?:cafile|cert|cainfo|ssl_verify|httpsCaFilePath)\s*[=:].*$", re.M)
_PNPM_STORE = re.compile(r"^\s*store-dir\s*=(.*)$", re.M)
_NPM_TOKEN = re.compile(r"^\s*(//([^/\s]+)\S*:_authToken)\s*=\s*(.*)$", re.M)


def settings_files(layout: OperatorHome) -> list[tuple[Path, Path, str]]:
    """Return where each tool's settings may be, with their usual place and the variable that grants a token."""
    files = [(*pair, grant) for pattern, grant in _FILES.items() for pair in layout.matching(pattern)]
    return files + [(file, file, grant) for name, grant in _MOVED_BY.items() if (file := layout.env_path(name))]


def add_tool_settings(view: HomeAllowList, tools: InstalledToolFinder, workdir: Path) -> None:
    """Add the settings of package and version managers to the view, with the certificates that they name."""
    layout = view.layout
    files = settings_files(layout)
    above = dict.fromkeys((layout.home, *workdir.parents))
    files += [(folder / name, folder / name, "NAME") for folder in above for name in _ABOVE_A_PROJECT]
    for file, usual, grant in files:
        if os.path.lexists(file) and (text := add_settings_file(view, file, usual, grant)):
            for certificate in layout.paths_in(" ".join(_CERTIFICATE_SETTING.findall(text))):
                tools.add_folder(certificate)
    for certificate in filter(None, map(layout.env_path, _CERTIFICATES)):
        tools.add_folder(certificate)
    view.pnpm_store = _pinned_pnpm_store(view)


def _pinned_pnpm_store(view: HomeAllowList) -> Path:
    """Keep pnpm's store at the path of the operator's, and return that.

    A `node_modules` records the path, and pnpm deletes one that has another. Left to choose, it would start a store in
    the project, since no hard link crosses a mount.
    """
    layout = view.layout
    pnpmrc, npmrc = (Path(os.path.realpath(layout.actual(each))) for each in (".config/pnpm/rc", ".npmrc"))
    chosen = _PNPM_STORE.findall(f"{view.rewritten.get(pnpmrc, '')}\n{view.rewritten.get(npmrc, '')}")
    store = next(iter(layout.paths_in(" ".join(chosen[-1:]))), layout.actual(".local/share/pnpm/store"))
    if pnpmrc in view.rewritten:
        view.rewritten[pnpmrc] += f"store-dir={store}\n"
    else:
        view.generate(".config/pnpm/rc", f"store-dir={store}\n")
    return store


def add_settings_file(
    view: HomeAllowList,
    file: Path,
    usual: Path,
    grant: str = "NAME",
    trim: Callable[[Any], Any] = lambda table: table,
    parse_json: Callable[[str], Any] = json.loads,
) -> str | None:
    """Show a file without its secrets, and return that text. One that does not parse is left out, and reported."""
    if (text := view.read(file)) is None:
        return None
    scrubber = SecretScrubber()
    try:
        if not text.strip():
            scrubbed = text
        elif file.suffix in (".json", ".jsonc"):
            scrubbed = json.dumps(scrubber.table(trim(parse_json(text))), indent=2, ensure_ascii=False)
        elif file.suffix == ".toml" or usual.parts[-2:] == (".cargo", "config"):
            scrubbed = tomlkit.dumps(scrubber.table(trim(tomllib.loads(text))))
        elif file.suffix == ".xml":
            scrubbed = scrubber.xml(text)
        elif grant == "NPM_TOKEN":
            scrubbed = scrubber.lines(_with_granted_tokens(view, file, text))
        else:
            scrubbed = scrubber.lines(text)
    except (ValueError, TypeError, AttributeError, RecursionError):
        # The parser's own message could quote a secret.
        view.problems[file] = f"is not valid {'JSON' if 'json' in file.suffix else 'TOML'}"
        return None
    view.rewrite(file, scrubbed, usual)
    view.withhold(file, scrubber.removed, grant)
    return scrubbed


def _with_granted_tokens(view: HomeAllowList, file: Path, npmrc: str) -> str:
    """Point each token at the variable that grants it, since npm takes none for a registry from the environment."""
    hosts = {found[2] for found in _NPM_TOKEN.finditer(npmrc)}

    def token(found: re.Match[str]) -> str:
        reference = re.fullmatch(r"\$\{(\w+)\}", found[3].strip("\"' \r"))
        # With several registries, one's token must not be sent to another.
        default = "NPM_TOKEN" if len(hosts) == 1 else "NPM_TOKEN_" + re.sub(r"\W", "_", found[2]).upper()
        variable = reference[1] if reference else default
        if view.layout.env.get(variable):
            return f"{found[1]}=${{{variable}}}"
        view.withhold(file, [f"the token of {found[2]}"], variable)
        return ""

    return _NPM_TOKEN.sub(token, npmrc)
