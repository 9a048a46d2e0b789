"""What a sandbox shows of a lived-in home, and what it keeps back."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from fleetlog.actors.host.git import git
from fleetlog.events.errors import Refused
from fleetlog.events.runs import ReplyNoticeAdded
from fleetlog.events.settings import Settings
from tests.support.home import CLAUDES_RULE, CODEXS_RULE, MARK, REGISTRY, SEARCH, SECRETS, populate_home
from tests.support.programs import program
from tests.support.running import of_type, run
from tests.support.servers.model_server import Step

pytestmark = pytest.mark.usefixtures("bwrap")


@pytest.fixture
def home(tmp_path):
    return populate_home(tmp_path / "home")


@pytest.fixture
def sandbox(tmp_path, home):
    """What a script prints as an agent with default settings. Its notes are kept too."""

    def start(script, runner="command", own=None, env=None, **changes):
        env = {"PATH": f"{home}/.local/bin:{os.defpath}", "HOME": str(home), "FLEETLOG_AGENT": "ada"} | (env or {})
        command = ("/bin/sh", "-c", f"exec 2>&1; {script}; true")
        result, steps = run(runner, tmp_path, own=own, env=env, command=command, **changes)
        assert result.outcome == "ok", result.error
        start.notes = [note.text.content for note in of_type(steps, ReplyNoticeAdded)]
        return result.reply

    return start


def executable(file, text="#!/bin/sh\necho ran\n"):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    file.chmod(0o755)
    return file


@pytest.mark.parametrize("runner", ["claude", "codex"])
def test_a_real_cli_has_its_instructions_and_hooks_and_finds_no_secret(runner, models, home, tmp_path):
    search = f"grep -rs '{SEARCH}' ~ /proc/self/environ; bash -lc env | grep '{SEARCH}'; echo searched > result"
    models.script = lambda _: [Step("Searching.", search), Step("Done.")]
    result, _ = run(runner, tmp_path, env=models.environment(runner, home))
    assert (result.reply, (tmp_path / "work/result").read_text()) == ("Done.", "searched\n"), result.error
    sent = json.dumps(models.requests)
    assert (CLAUDES_RULE if runner == "claude" else CODEXS_RULE) in sent
    assert MARK not in sent
    assert sum(file.read_text().count(MARK) for file in home.rglob("*") if file.is_file()) == SECRETS >= 20


def test_claudes_hook_runs_inside_and_can_refuse(models, home, tmp_path):
    (home / ".claude/hooks/g.py").write_text(
        "import os, sys\n"
        "if 'touch' in sys.stdin.read():\n"
        "    print('Refused, and sees', os.path.exists(os.path.expanduser('~/.ssh')), file=sys.stderr)\n"
        "    sys.exit(2)\n"
    )
    models.script = lambda _: [Step("Trying.", "touch made"), Step("Done.")]
    result, _ = run("claude", tmp_path, env=models.environment("claude", home))
    assert (result.reply, (tmp_path / "work/made").exists()) == ("Done.", False)
    assert "Refused, and sees False" in json.dumps(models.requests[-1])


def test_a_key_in_claudes_settings_does_not_move_it_to_paid_use(models, home, tmp_path):
    settings = {"env": {"ANTHROPIC_API_KEY": "sk-paid"}, "apiKeyHelper": "echo sk-paid", "model": "haiku"}
    (home / ".claude/settings.json").write_text(json.dumps(settings))
    result, _ = run("claude", tmp_path, env=models.environment("claude", home))
    assert (result.reply, "haiku" in models.requests[0]["model"]) == ("Hello.", True), result.error


@pytest.mark.parametrize("key", [{"env": {"ANTHROPIC_AUTH_TOKEN": "sk-gate"}}, {"apiKeyHelper": "echo sk-gate"}])
def test_a_gateway_whose_key_is_withheld_is_not_sent_the_login(models, home, tmp_path, key):
    env = models.environment("claude", home)
    granted = env.pop("CLAUDE_CODE_OAUTH_TOKEN")
    settings = key | {"env": key.get("env", {}) | {"ANTHROPIC_BASE_URL": env.pop("ANTHROPIC_BASE_URL")}}
    (home / ".claude/settings.json").write_text(json.dumps(settings))
    with pytest.raises(Refused, match=r"config set agents.NAME.env.ANTHROPIC_"):
        run("claude", tmp_path, env=env)
    assert models.requests == []
    assert run("claude", tmp_path, env=env | {"ANTHROPIC_AUTH_TOKEN": granted})[0].reply == "Hello."


def test_secrets_inside_a_tools_folder_are_left_out(sandbox, home, define):
    executable(home / "apps/tool/bin/tool")
    for name in (".oh-my-zsh/custom/work.zsh", ".virtualenvs/shop/bin/postactivate", ".rbenv/vars", ".nvm/mine.sh"):
        define(f"home/{name}", f"export DB_PASSWORD={MARK}-1\nexport REGION=eu\n")
    define("home/.virtualenvs/shop/pyvenv.cfg", "")
    define("home/.virtualenvs/shop/bin/activate", f"export DB_PASSWORD={MARK}-1\nexport REGION=eu\n")
    define("home/.bash_aliases", ". ~/.nvm/mine.sh\n")
    define("home/apps/tool/share/tool/credentials.json", MARK)
    define("home/apps/tool/lib/conf/.env", MARK)
    define("home/.gradle/gradle.properties", f"nexusPassword={MARK}$9xQ\n")
    script = f"tool; grep -Rs {SEARCH} ~; grep -Rls '^export REGION=eu' ~ | wc -l"
    assert sandbox(script, env={"PATH": f"{home}/apps/tool/bin:{os.defpath}"}).splitlines() == ["ran", "5"]


@pytest.mark.parametrize(
    ("shim", "installed"),
    [(".asdf/shims/ruby", ".asdf/installs/ruby/3.3.0"), ("miniforge3/condabin/ruby", "miniforge3/envs/shop")],
)
def test_a_version_managers_shim_finds_its_version(sandbox, home, define, shim, installed):
    define("home/.tool-versions", "ruby 3.3.0\n")
    define("home/miniforge3/conda-meta/state", json.dumps({"env_vars": {"TOKEN": MARK}}))
    executable(home / installed / "bin/ruby")
    executable(home / shim, f'#!/bin/sh\ncat ~/.tool-versions; cd; exec "./{installed}/bin/ruby"\n')
    env = {"PATH": f"{(home / shim).parent}:{os.defpath}"}
    assert sandbox(f"ruby; grep -Rs {SEARCH} ~", env=env).splitlines() == ["ruby 3.3.0", "ran"]


def test_a_tool_that_is_installed_from_a_checkout_has_its_source(sandbox, home, define):
    executable(home / "code/cli/bin/cli", "#!/bin/sh\ncat ~/code/cli/src/main ~/code/lint/src/main\n")
    for name, text in {"cli/package.json": "{}", "cli/src/main": "linked\n", "lint/src/main": "editable\n"}.items():
        define(f"home/code/{name}", text)
    for name in ("cli/.env", "cli/.git/old", "lint/notes"):
        define(f"home/code/{name}", MARK)
    (modules := home / ".local/lib/node_modules").mkdir(parents=True)
    (modules / "cli").symlink_to(home / "code/cli")
    (home / ".local/bin/cli").symlink_to("../lib/node_modules/cli/bin/cli")
    for name, text in {"pyvenv.cfg": "", "uv-receipt.toml": "", "lib/python3/site-packages/lint.pth": "~"}.items():
        define(f"home/.local/share/uv/tools/lint/{name}", text.replace("~", f"{home}/code/lint/src"))
    assert sandbox(f"cli; grep -Rs {SEARCH} ~").splitlines() == ["linked", "editable"]


def test_a_git_config_that_the_agent_can_write_shows_nothing_more(sandbox, home, define):
    define("home/Documents/client/invoice", MARK)
    define("home/dotfiles/gitconfig", "[init]\ntemplateDir = ~/Documents/client\n[commit]\ntemplate = ~/.netrc\n")
    assert sandbox("cat ~/.netrc ~/Documents/*/* 2>/dev/null", workdir=home / "dotfiles") == ""


def test_instructions_above_a_project_take_in_nothing_from_elsewhere(models, home, tmp_path, define):
    define("shop/CLAUDE.md", "@~/Documents/taxes.txt @style.md")
    define("shop/style.md", "Tabs.")
    (inner := tmp_path / "shop/vendor").mkdir()
    models.script = lambda _: [Step("Reading.", "cat ../style.md ~/Documents/taxes.txt > read"), Step("Done.")]
    run("claude", tmp_path, env=models.environment("claude", home), workdir=inner)
    assert (inner / "read").read_text() == "Tabs."


@pytest.mark.parametrize("target", ["/python3", "python"])
def test_a_venv_whose_python_leads_nowhere_stops_no_run(sandbox, work, define, target):
    define("work/.venv/pyvenv.cfg", "")
    (work / ".venv/bin").mkdir()
    (work / ".venv/bin/python").symlink_to(target)
    assert sandbox("echo ran") == "ran"


def test_the_home_has_its_own_path_in_every_run_and_what_it_shows_is_read_only(sandbox, home):
    before = {file: file.read_bytes() for file in home.rglob("*") if file.is_file()}
    shown = (".profile", ".gitconfig", ".npmrc", ".local/bin/deploy", ".pyenv/new", ".nvm/versions/new")
    attempts = "".join(f"( echo x >> ~/{name} ) 2>/dev/null && echo {name}; " for name in shown)
    assert sandbox(f"{attempts}touch ~/.local/bin/new ~/scratch; echo ~") == str(home)
    assert sandbox("ls ~/scratch ~/.local/bin/new 2>/dev/null; echo ~") == str(home)
    assert {file: file.read_bytes() for file in home.rglob("*") if file.is_file()} == before


def test_a_login_shell_keeps_the_path_the_profile_and_a_granted_key(sandbox, home):
    executable(home / "tools/bin/only-on-the-path")
    script = """bash -lc 'only-on-the-path; deploy; greet; echo "$SHOP_REGION|$GH_TOKEN|${ANTHROPIC_API_KEY-unset}"'"""
    env = {"PATH": f"{home}/tools/bin:{os.defpath}", "GH_TOKEN": "granted"}
    assert sandbox(script, env=env).splitlines() == ["ran", "deploying", "Hello from the profile", "eu|granted|unset"]


@pytest.mark.parametrize(
    ("shell", "file", "text"),
    [
        ("zsh", ".zprofile", f'export REGION=eu API_TOKEN="{MARK}"\nexport OPENAI_API_KEY=$(cat ~/.key)\n'),
        ("fish", ".config/fish/config.fish", f"set -gx REGION eu\nif true\n  set -gx API_TOKEN {MARK}\nend\n"),
    ],
)
def test_other_shells_have_their_profiles_too(sandbox, define, shell, file, text):
    define(f"home/{file}", text)
    assert sandbox(f"{program(shell)} -l -c env | grep -E 'REGION|API_'") == "REGION=eu"


def test_git_has_the_operators_name_aliases_ignores_and_hooks(sandbox, home, work, define):
    git(work, "init", "-q")
    executable(home / "git-hooks/pre-commit", "#!/bin/sh\necho hooked\n")
    define("home/.config/git/attributes", "*.txt filter=shout\n")
    executable(home / "scripts/shout.sh", "#!/bin/sh\ntr a-z A-Z\n")
    more = "[core]\nhooksPath = ~/git-hooks\n"
    more += f'[filter "shout"]\nclean = {home}/scripts/shout.sh\n[commit]\ngpgSign = true\n'
    define("home/.config/git/config", f'{more}[includeIf "gitdir:{work}/"]\npath = ~/dotfiles/at-work\n')
    define("home/dotfiles/at-work", "[user]\nuseConfigOnly = true\n[alias]\nwho = log -1 --format=%an\n")
    script = "echo a > a.txt; touch a.swp; git add -A; git st; git commit -qm A; git who; git show HEAD:a.txt"
    assert sandbox(script).splitlines() == ["A  a.txt", "hooked", "Kim", "A"]


def test_git_works_from_a_folder_of_its_repository_but_not_of_the_homes_or_the_instances(sandbox, work, tmp_path):
    git(work, "init", "-q")
    (inner := work / "src").mkdir()
    (work / "top").touch()
    assert sandbox("git add -A ..; git commit -qm Top; git log --format=%s; pwd", workdir=inner) == f"Top\n{inner}"
    git(tmp_path, "init", "-q")
    (own := tmp_path / "fleet/work/ada").mkdir(parents=True)
    assert sandbox(f"ls {work} 2>/dev/null", workdir=own) == ""


def test_registries_are_the_operators_and_a_token_comes_only_by_a_grant(sandbox):
    script = f"{program('npm')} config get @shop:registry; cat ~/.config/pip/pip.conf; grep -h Token ~/.npmrc"
    expected = [f"{REGISTRY}/npm/", "[global]", f"index-url = {REGISTRY}/simple"]
    env = {"PATH": f"{Path(program('node')).parent}:{os.defpath}"}
    assert sandbox(script, env=env).splitlines() == expected
    granted = sandbox(script, env=env | {"NPM_TOKEN": "granted"})
    assert granted.splitlines() == [*expected, f"{REGISTRY[6:]}/npm/:_authToken=${{NPM_TOKEN}}"]


@pytest.mark.parametrize("kind", ["bwrap", "container"])
def test_caches_last_and_are_each_agents_own(sandbox, home, define, kind, request):
    settings = Settings(containers=request.getfixturevalue("containers")) if kind == "container" else None
    define("home/.cache/uv/theirs", "")
    places = "~/.cache/uv ~/.npm ~/.cargo/registry"

    def listed(agent, first=""):
        script = f"{first} find {places} -type f 2>/dev/null | wc -l"
        return int(sandbox(script, own={"sandbox": kind}, env={"FLEETLOG_AGENT": agent}, settings=settings))

    assert listed("ada", f"for each in {places}; do mkdir -p $each; touch $each/mine; done;") == 3
    assert (listed("ada"), listed("bo"), list(home.rglob("mine"))) == (3, 0, [])


def test_a_link_left_in_a_cache_leads_no_mount_astray(sandbox, home, work, define):
    sandbox(f"ln -s {work} ~/.cache/ms-playwright")
    define("home/.cache/ms-playwright/chromium-1/chrome", "browser")
    assert (sandbox("cat ~/.cache/ms-playwright/chromium-1/chrome"), list(work.iterdir())) == ("browser", [])


def test_a_link_shows_its_tools_installation_and_not_the_folder_around_it(sandbox, home, define):
    executable(home / "apps/tool/bin/tool", '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../lib/data"\n')
    define("home/apps/tool/lib/data", "installed\n")
    define("home/apps/tool/contract.txt", MARK)
    executable(home / "Documents/client/report.sh")
    define("home/Documents/client/invoice.txt", MARK)
    executable(home / ".local/bin/wrapper", f"#!/bin/sh\ncat ~/.netrc 2>/dev/null; exec {home}/opt/real\n")
    executable(home / "opt/real")
    for name, target in {
        "tool": "../../apps/tool/bin/tool",
        "report": home / "Documents/client/report.sh",
        "taxes": home / "Documents/taxes.txt",
        "papers": home / "Documents",
        "key": executable(home / ".ssh/deploy", MARK),
    }.items():
        (home / ".local/bin" / name).symlink_to(target)
    assert sandbox(f"tool; report; wrapper; grep -Rs {SEARCH} ~").splitlines() == ["installed", "ran", "ran"]


def test_a_script_on_a_venvs_python_has_that_venvs_packages(sandbox, home, define):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv := home / "code/lint/.venv"], check=True)
    (next(venv.glob("lib/*/site-packages")) / "lint.py").write_text("print('linted')\n")
    define("home/code/lint/notes.txt", MARK)
    executable(home / ".local/bin/lint", f"#!{venv}/bin/python\nimport lint\n")
    assert sandbox(f"lint; grep -Rs {SEARCH} ~") == "linted"


def test_a_path_entry_shows_only_its_programs_and_the_home_as_one_shows_nothing(sandbox, home):
    executable(home / "in-the-home")
    executable(home / "code/other/build")
    env = {"PATH": f"{home}:{home}/code/other:{home.parent}:{home}/.config:{os.defpath}"}
    assert sandbox(f"build; command -v in-the-home; grep -Rs {SEARCH} ~", env=env) == "ran"
    assert f"{home} is among your private files, or holds them, so the sandbox leaves it out." in sandbox.notes


def test_a_config_that_cannot_be_read_is_left_out_and_named(models, home, tmp_path, define):
    define("home/.claude/settings.json", f'{{"env": {{"API_TOKEN": "{MARK}"}}')
    define("home/.cargo/config.toml", f'token = "{MARK}')
    define("home/.gitconfig", f"[github\ntoken = {MARK}")
    (home / ".npmrc").chmod(0)
    (home / ".bashrc").unlink()
    (home / ".bashrc").symlink_to(".bashrc")
    models.script = lambda _: [Step("Searching.", f"grep -Rs '{SEARCH}' ~"), Step("Done.")]
    result, steps = run("claude", tmp_path, env=models.environment("claude", home))
    notes = " ".join(note.text.content for note in of_type(steps, ReplyNoticeAdded))
    assert (result.reply, MARK in json.dumps(models.requests) + notes) == ("Done.", False)
    named = ["settings.json is not valid JSON", "config.toml is not valid TOML", ".gitconfig cannot be read"]
    assert all(each in notes for each in named + [".npmrc cannot be read"] * bool(os.getuid())), notes


def test_a_venv_in_the_project_brings_a_real_interpreter_and_nothing_else(sandbox, home, work, define):
    define("home/papers/bin/python", MARK).chmod(0o755)
    define("home/papers/lib/letter", MARK)
    define("work/.venv/pyvenv.cfg", f"home = {home}/papers/bin\n")
    (work / ".venv/bin").mkdir()
    (work / ".venv/bin/python").symlink_to(home / "papers/bin/python")
    python = home / "built/python"
    define("home/built/python/lib/python3.11/os.py", "")
    executable(python / "bin/python3.11")
    define("work/api/venv/pyvenv.cfg", f"home = {python}/bin\n")
    (work / "api/venv/bin").mkdir()
    (work / "api/venv/bin/python").symlink_to(python / "bin/python3.11")
    assert sandbox(f"api/venv/bin/python; grep -Rs {SEARCH} ~ .venv") == "ran"


def test_folders_that_are_links_or_were_moved_are_found_at_their_usual_places(models, tmp_path, define):
    real, home = populate_home(tmp_path / "disk/kim"), tmp_path / "home of é"
    home.symlink_to(real)
    shutil.move(real / ".claude", real / "dotfiles/claude")
    (real / ".claude").symlink_to(real / "dotfiles/claude")
    shutil.move(real / ".config", tmp_path / "disk/config")
    define("disk/kim/.claude/.credentials.json", "{}")
    define("disk/config/pip/pip.conf", f"index-url = {REGISTRY}/moved\n")
    before = sorted(populate_home(real).rglob("*"))
    env = models.environment("claude", home) | {"XDG_CONFIG_HOME": str(tmp_path / "disk/config")}
    models.script = lambda _: [Step("Looking.", f"cat ~/.config/pip/pip.conf; grep -Rs '{SEARCH}' ~/"), Step("Done.")]
    result, _ = run("claude", tmp_path, env=env)
    sent = json.dumps(models.requests)
    assert result.reply == "Done."
    assert (CLAUDES_RULE in sent, f"{REGISTRY}/moved" in sent, MARK in sent) == (True, True, False)
    assert sorted(real.rglob("*")) == before


def test_the_operator_can_open_a_folder_or_the_whole_home(sandbox, home):
    assert MARK in sandbox("cat ~/Documents/taxes.txt", own={"read_dirs": (str(home / "Documents"),)})
    sandbox("touch ~/made", workdir=home)
    assert (home / "made").exists()


def test_an_agent_written_by_hand_is_sandboxed(fleetlog):
    settings = fleetlog.instance.settings_file
    script = json.dumps(["sh", "-c", f"cat {shlex.quote(str(fleetlog.home))}/.netrc || echo hidden"])
    settings.write_text(f'{settings.read_text()}\n[agents.ada]\nrunner = "command"\ncommand = {script}\n')
    fleetlog.set("http.port", 0)
    assert fleetlog("chat", "ada", "Go.").stdout == "hidden\n"
    fleetlog("agent", "remove", "ada")
    assert list(fleetlog.instance.caches("ada").parent.iterdir()) == []


@pytest.mark.parametrize(
    ("setting", "fix"),
    [(None, "apt install bubblewrap"), ("apparmor_restrict_unprivileged_userns", "bwrap-userns-restrict")],
)
def test_where_no_sandbox_works_the_fix_is_named_and_doing_without_is_a_choice(fleetlog, work, tmp_path, setting, fix):
    (tools := tmp_path / "bin").mkdir()
    (tools / "touch").symlink_to(shutil.which("touch"))
    fleetlog.env["PATH"], fleetlog.sandboxes = str(tools), True
    if setting:  # as on Ubuntu 24.04
        executable(tools / "bwrap", "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n")
        fleetlog.within = (program("bwrap"), "--dev-bind", "/", "/", "--tmpfs", "/proc/sys/kernel")
        (on := tmp_path / "on").write_text("1\n")
        fleetlog.within += ("--ro-bind", str(on), f"/proc/sys/kernel/{setting}")
    told = [fleetlog("agent", "create", "ada", "--command", sys.executable).stderr]
    told.append(fleetlog.refused("shell", "ada", "--", "touch", "ran", cwd=work))
    told.append(fleetlog("doctor", exit=1).stdout)
    assert all(fix in each and "config set agents.ada.sandbox none" in each for each in told), told
    assert not (work / "ran").exists()
    fleetlog("config", "set", "agents.ada.sandbox", "none")
    fleetlog("shell", "ada", "--", "touch", "ran", cwd=work)
    assert (work / "ran").exists()
