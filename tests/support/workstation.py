"""A lived-in home with real tools, installed as their own guides say, and two real projects."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.home import populate_home
from tests.support.programs import agent_cli, program

TOOLS = Path(__file__).parents[2] / ".ci/tools/home"  # from conda-forge, by `.ci/run`
# Published packages whose archives have their tests.
PYTHON_PROJECT, NODE_PROJECT = "cachetools==6.2.4", "minimist@1.2.8"
_PRE_COMMIT = """
repos:
  - repo: local
    hooks:
      - {id: end-of-file, name: ends of files, entry: end-of-file-fixer, language: system, files: '^NOTES'}
"""
# No registry has pyenv or nvm. This shim chooses its version as pyenv's does, and nvm is only its folders.
_PYENV_SHIM = """#!/bin/sh
version=$(cat "{root}/version" 2>/dev/null) || exec /usr/bin/python3 "$@"
exec "{root}/versions/$version/bin/python3" "$@"
"""


class Workstation:
    """A developer's home with real tools and two real projects."""

    def __init__(self, home):
        if not (TOOLS / "mise/bin/mise").exists():
            pytest.skip("needs the programs of a developer's home, which `.ci/run` installs")
        self.home = home
        self.node = home / ".nvm/versions/node/v22.0.0"
        self.python_project, self.node_project = home / "code/cachetools", home / "code/minimist"
        folders = (".pyenv/shims", ".local/share/mise/shims", ".cargo/bin", self.node / "bin", ".local/bin")
        path = os.pathsep.join((*(str(home / each) for each in folders), "/usr/bin", "/bin"))
        self.env = {"HOME": str(home), "PATH": path, "LANG": "C.UTF-8", "SHELL": "/bin/bash"}
        # What lets the installs trust this machine's way to the registries.
        self.env |= {
            name: value for name, value in os.environ.items() if "CERT" in name or name.lower()[-6:] == "_proxy"
        }
        self._install_programs()
        self._install_python_tools()
        self._check_out_projects()
        for name in (".gitconfig", ".profile"):
            (home / name).unlink(missing_ok=True)  # the lived-in ones do what the installers wrote, and more
        populate_home(home)

    def shell(self, script, cwd=None):
        """What a script prints in the developer's own shell."""
        done = subprocess.run(
            ["bash", "-ec", script], cwd=cwd or self.home, env=self.env, capture_output=True, text=True
        )
        assert not done.returncode, f"{script}\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def _install_programs(self):
        home, binaries = self.home, self.home / ".local/bin"
        binaries.mkdir(parents=True)
        for file in (program("uv"), TOOLS / "git-lfs/bin/git-lfs", TOOLS / "mise/bin/mise"):
            shutil.copy(file, binaries)
        version = subprocess.check_output([TOOLS / "python/bin/python3", "-V"], text=True).split()[1]
        managed = home / f".local/share/uv/python/cpython-{version}-linux-{os.uname().machine}-gnu"
        for source, place in ((TOOLS / "python", managed), (TOOLS / "node", self.node)):
            shutil.copytree(source, place, symlinks=True, ignore=shutil.ignore_patterns("conda-meta", "include", "man"))
        (pyenv := home / ".pyenv/versions").mkdir(parents=True)
        (pyenv / version).symlink_to(managed)
        (home / ".pyenv/version").write_text(version)
        (shim := home / ".pyenv/shims/python").parent.mkdir()
        shim.write_text(_PYENV_SHIM.format(root=home / ".pyenv"))
        shim.chmod(0o755)
        (binaries / "claude").symlink_to(agent_cli("claude"))
        (self.node / "bin/codex").symlink_to(agent_cli("codex"))
        self.shell(f"""
            uv pip install --quiet --python 3.12 --target downloads 'rustup>=1.29,<2'
            mkdir -p .cargo/bin; cp downloads/bin/rustup .cargo/bin; rm -r downloads
            for proxy in cargo rustc; do ln -s rustup .cargo/bin/$proxy; done
            rustup toolchain link mine '{TOOLS}/rust'; rustup default mine
            MISE_OFFLINE=1 mise link go@1.0.0 '{TOOLS}/go/go'
            mkdir -p .config/mise; printf '[tools]\\ngo = "1.0.0"\\n' > .config/mise/config.toml
            MISE_OFFLINE=1 mise reshim
        """)

    def _install_python_tools(self):
        self.shell("""
            uv tool install --quiet --python 3.12 'pre-commit>=4,<5'
            uv tool install --quiet --python 3.12 'pipx>=1.7,<2'
            pipx install --quiet 'pre-commit-hooks>=6,<7'
        """)

    def _check_out_projects(self):
        (code := self.home / "code").mkdir()
        self.shell(f"python -m pip download --quiet --no-deps --no-binary cachetools {PYTHON_PROJECT}", code)
        self.shell(f"npm pack --silent {NODE_PROJECT}", code)
        for pattern, project in (("cachetools*.tar.gz", self.python_project), ("*.tgz", self.node_project)):
            self.shell(f"mkdir '{project}'; tar -xof {pattern} -C '{project}' --strip-components 1; rm {pattern}", code)
        package = json.loads((file := self.node_project / "package.json").read_text())
        runner_only = {"scripts": {"test": "tape 'test/*.js'"}, "devDependencies": {"tape": "^5.6.3"}}
        file.write_text(json.dumps(package | runner_only))
        self.shell("npm install --silent --no-audit --no-fund --global pnpm@10")
        self.shell("npm install --silent --no-audit --no-fund", self.node_project)
        self.shell("uv add --quiet --python 3.12 --dev 'pytest>=8,<9'", self.python_project)
        for project in (self.python_project, self.node_project):
            (project / ".pre-commit-config.yaml").write_text(_PRE_COMMIT)
            self.shell(
                """
                printf '%s\\n' .venv node_modules __pycache__ '*.egg-info' > .gitignore
                git init --quiet; git lfs install; git lfs track '*.bin'; pre-commit install
                head -c 2000 /dev/urandom > old.bin
                git add --all; git -c user.name=Kim -c user.email=kim@shop.invalid commit --quiet --message Start
                """,
                project,
            )
