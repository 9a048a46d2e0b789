"""A home that has been lived in: profiles, git config, registries, the agent CLIs' own files, and secrets all over."""

import json
import os
from pathlib import Path

MARK = "wombatx"  # in every secret
SEARCH = "womb[a]tx"  # finds the mark, and not the command that looks for it
_RANDOM = "q8Zx3Lm9Vt2Rk7Wb5Nc1Hd6Fj4Gs0"
REGISTRY = "https://packages.shop.invalid"
CLAUDES_RULE, CODEXS_RULE = "Kim wants British spelling.", "Kim wants short commits."

_HOOK = "import json, sys\nfrom verdicts import ALLOW\n\njson.load(sys.stdin)\nsys.exit(ALLOW)\n"
_SETTINGS = {
    "env": {"SENTRY_AUTH_TOKEN": f"{MARK}-in-claudes-settings", "EDITOR": "vim"},
    "hooks": {
        event: [{"matcher": "", "hooks": [{"type": "command", "command": "python3 ~/.claude/hooks/g.py"}]}]
        for event in ("PreToolUse", "UserPromptSubmit")
    },
}
_KEY = f"-----BEGIN OPENSSH PRIVATE KEY-----\n{MARK}{_RANDOM}\n-----END OPENSSH PRIVATE KEY-----\n"

FILES = {
    ".profile": f"""
        [ -n "$BASH_VERSION" ] && . "$HOME/.bashrc"
        [ -f ~/.cargo/env ] && . ~/.cargo/env
        export PATH="$HOME/.local/bin:$PATH"
        export ANTHROPIC_API_KEY=sk-ant-api03-{MARK}{_RANDOM}{_RANDOM}
        if [ -f ~/.secrets ]; then
          export DB_PASSWORD='{MARK} hunter2'
          . ~/.secrets
        fi
        . ~/dotfiles/work.sh
    """,
    ".bashrc": f"""
        # export OLD_KEY={MARK}-in-a-comment
        greet() {{ echo "Hello from the profile"; }}
        alias prod='psql postgres://kim:{MARK}-in-an-alias@db.shop.invalid/shop'
        case $- in *i*) ;; *) return;; esac
        export NVM_DIR="$HOME/.nvm"
    """,
    ".secrets": f"export STRIPE={MARK}-by-no-telling-name\n",
    "dotfiles/work.sh": f'export SHOP_REGION=eu\nexport GH_TOKEN="ghp_{MARK}{_RANDOM}"\n',
    "dotfiles/notes.md": f"The alarm code is {MARK}.\n",
    ".gitconfig": f"""
        [user]
        name = Kim
        email = kim@shop.invalid
        [include]
        path = dotfiles/gitconfig
        [filter "lfs"]
        clean = git-lfs clean -- %f
        smudge = git-lfs smudge -- %f
        process = git-lfs filter-process
        required = true
        [github]
        token = {MARK}-in-the-git-config
        [http "https://git.shop.invalid"]
        extraHeader = X-Shop: {MARK}-in-a-header
        [url "https://{MARK}-in-a-rewrite@git.shop.invalid/"]
        insteadOf = https://git.shop.invalid/
    """,
    "dotfiles/gitconfig": "[core]\nexcludesFile = ~/dotfiles/ignore\n[alias]\nst = status --short\n",
    "dotfiles/ignore": "*.swp\n",
    ".git-credentials": f"https://kim:{MARK}-for-git@git.shop.invalid\n",
    ".npmrc": f"@shop:registry={REGISTRY}/npm/\n{REGISTRY[6:]}/npm/:_authToken={MARK}-for-npm\n",
    ".config/pip/pip.conf": f"[global]\nindex-url = https://kim:{MARK}-for-pip@{REGISTRY[8:]}/simple\n",
    ".pypirc": f"[pypi]\npassword = pypi-{MARK}\n",
    ".netrc": f"machine git.shop.invalid login kim password {MARK}-for-curl\n",
    ".cargo/credentials.toml": f'[registry]\ntoken = "{MARK}-for-cargo"\n',
    ".cargo/config.toml": f'[registries.shop]\nindex = "sparse+{REGISTRY}/cargo/"\ntoken = "{MARK}-in-cargos-config"\n',
    ".nvm/versions/node/v18.0.0/etc/npmrc": f"{REGISTRY[6:]}/old/:_authToken={MARK}-inside-nvm\n",
    ".pyenv/.env": f"TOKEN={MARK}-inside-pyenv\n",
    ".local/bin/deploy": f"#!/bin/sh\nDEPLOY_TOKEN={MARK}-in-a-script\necho deploying\n",
    ".local/bin/recovery-codes.txt": f"{MARK}-beside-the-programs\n",
    ".local/share/keyrings/login.keyring": f"{MARK}-in-the-keyring\n",
    ".ssh/id_ed25519": _KEY,
    ".aws/credentials": f"[default]\naws_secret_access_key = {MARK}-for-aws\n",
    ".config/gh/hosts.yml": f"git.shop.invalid:\n  oauth_token: {MARK}-for-gh\n",
    ".docker/config.json": json.dumps({"auths": {"shop.invalid": {"auth": f"{MARK}-for-docker"}}}),
    ".bash_history": f"mysql -p{MARK}-in-the-history\n",
    "Documents/taxes.txt": f"{MARK}-in-a-document\n",
    "code/other/.env": f"TOKEN={MARK}-in-another-project\n",
    ".claude/settings.json": json.dumps(_SETTINGS),
    ".claude/CLAUDE.md": "@~/dotfiles/rules.md\n",
    "dotfiles/rules.md": f"{CLAUDES_RULE}\n",
    ".claude/hooks/g.py": _HOOK,
    ".claude/hooks/verdicts.py": "ALLOW = 0\n",
    ".claude/hooks/.env": f"SLACK={MARK}-beside-a-hook\n",
    ".claude/history.jsonl": json.dumps({"display": f"{MARK}-in-claudes-history"}),
    ".claude/projects/-old/1.jsonl": json.dumps({"type": "user", "message": f"{MARK}-in-a-transcript"}),
    ".codex/AGENTS.md": f"{CODEXS_RULE}\n",
    ".codex/history.jsonl": json.dumps({"text": f"{MARK}-in-codexs-history"}),
}
SECRETS = sum(text.count(MARK) for text in FILES.values())


def populate_home(home: Path):
    """A file that a test has put there already stays."""
    for name, text in FILES.items():
        if not os.path.lexists(file := home / name):
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(text)
            file.chmod(0o755 if text.startswith("#!") else 0o600)
    return home
