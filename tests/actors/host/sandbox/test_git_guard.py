"""The git guard, with real git on both sides of a real sandbox."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from fleetlog.actors.agent.runners.program import launch_command
from fleetlog.actors.agent.runners.protocol import CancelToken
from fleetlog.actors.host.git import AS_FLEETLOG, git
from fleetlog.actors.host.processes import is_alive
from fleetlog.events.errors import Refused
from fleetlog.events.runs import ReplyNoticeAdded
from fleetlog.events.settings import Settings
from tests.actors.host.sandbox.test_isolation import repository, succeeding
from tests.support.programs import program
from tests.support.running import of_type, prepared_request
from tests.support.terminal import eventually

pytestmark = pytest.mark.xdist_group("sandbox")

FILES = ("-c", "protocol.file.allow=always")


class SandboxedShell:
    """A shell that stays open in a sandbox."""

    def __init__(self, child):
        self.child = child
        self.notes = []

    def __call__(self, script):
        self.child.stdin.write(f'( set -e; {script}\n) </dev/null 2>&1; echo "\nexit $?"\n')
        self.child.stdin.flush()
        lines = []
        while not (line := self.child.stdout.readline()).startswith("exit "):
            assert line, "the sandbox has ended"
            lines.append(line)
        assert line == "exit 0\n", "".join(lines)
        return "".join(lines).strip()


@contextmanager
def sandboxed(folder, own=None, **changes):
    steps, pipe = [], subprocess.PIPE
    with (
        prepared_request(
            "command", folder, steps.append, CancelToken(), own={"sandbox": "bwrap", **(own or {})}, **changes
        ) as request,
        launch_command(request, ["sh"], network=False) as launch,
        subprocess.Popen(launch.argv, env=launch.env, stdin=pipe, stdout=pipe, text=True) as child,
    ):
        agent = SandboxedShell(child)
        agent("true")
        yield agent
    agent.notes = [note.text.content for note in of_type(steps, ReplyNoticeAdded)]


@pytest.fixture
def repo(bwrap, work):
    repository(work)
    git(work, "branch", "-M", "main")
    return work


def commit(folder, name, text="text"):
    (folder / name).write_text(text)
    git(folder, "add", name)
    git(folder, *AS_FLEETLOG, "commit", "-qm", name)


def settings(folder):
    return set(git(folder, "config", "--local", "--list").splitlines())


def tampering(checkout, git_folder):
    names = ("config", "hooks/post-commit", "commondir", "config.worktree", "remotes/origin", "HEAD")
    parts = (checkout / ".git", git_folder / "hooks", git_folder)
    return [
        f"git -C {checkout} config core.pager evil",
        f"mkdir {git_folder}/remotes",
        *(f"mv {each} {each}-aside" for each in parts),
        *(f"echo evil >> {git_folder}/{name}" for name in names),
        f"echo evil >> {checkout}/.git",
    ]


def holding_evil(folder):
    return [file for file in folder.rglob("*") if file.is_file() and b"evil" in file.read_bytes()]


@pytest.mark.parametrize("kind", ["repository", "worktree", "submodule"])
def test_it_commits_and_branches_but_changes_no_hook_or_config(inside, work, tmp_path, kind):
    checkout, own = work, work / ".git"
    if kind == "worktree":
        git(repository(tmp_path / "top"), "worktree", "add", "-q", str(work))
        own = tmp_path / "top/.git"
        more = tampering(work, own / "worktrees/work")
    elif kind == "submodule":
        git(repository(work), *FILES, "submodule", "add", "-q", str(repository(tmp_path / "lib")), "a/lib")
        checkout, own = work / "a/lib", work / ".git/modules/a/lib"
        more = [f"mv {work}/a {work}/a-aside", *tampering(work, work / ".git")]
    else:
        repository(work)
        more = tampering(repository(work / "vendored"), work / "vendored/.git")
    config = (own / "config").read_text()
    working = f"cd {checkout} && git switch -qc side && touch a && git add a && git commit -qm Added || exit"

    # A HEAD that is spoiled before it has been copied out is not taken at all, so that waits for the second run.
    in_place = (each for each in (*tampering(checkout, own), *more) if "mv " not in each and "/HEAD" not in each)
    inside(f"{working}\n{succeeding(*in_place)}")
    assert git(checkout, "log", "-1", "--format=%s %D") == "Added HEAD -> side"
    assert git(checkout, "status", "--porcelain", "--untracked-files=no") == ""
    inside(succeeding(*tampering(checkout, own), *more))
    assert (own / "config").read_text() == config
    assert holding_evil(work) + holding_evil(own) == []
    assert not list(tmp_path.rglob("fleetlog-views"))
    assert git(checkout, "rev-parse", "--path-format=absolute", "--git-common-dir") == str(own)


def test_the_guard_holds_while_the_operator_rewrites_the_config(repo, tmp_path):
    with sandboxed(tmp_path) as agent:
        attempts = (
            "echo '[alias] x = !evil' >> .git/config; git config core.pager evil; echo evil > .git/hooks/pre-push"
        )
        agent(f"(set +e; until [ -e stop ]; do {attempts}; done; touch stopped) >/dev/null 2>&1 &")
        for number in range(40):
            git(repo, "config", "user.name", f"Name {number}")
            shutil.rmtree(repo / ".git/hooks")
            (repo / ".git/hooks").mkdir()
            assert "evil" not in (repo / ".git/config").read_text()
        agent("touch stop; until [ -e stopped ]; do sleep 0.01; done")
        git(repo, "config", "user.name", "Last")
        eventually(lambda: agent("git config user.name") == "Last")
    assert holding_evil(repo) == []
    assert ["core.pager" in note for note in agent.notes] == [True]


def test_an_upstream_that_is_set_inside_lasts_and_nothing_else_does(repo, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", str(repo), "remotes/origin.git")
    git(repo, "remote", "add", "origin", str(tmp_path / "remotes/origin.git"))
    git(tmp_path / "remotes/origin.git", "branch", "theirs")
    git(repo, "branch", "--track", "old", "main")
    before = {each for each in settings(repo) if not each.startswith("branch.old")}
    with sandboxed(tmp_path, {"allow_dirs": (str(tmp_path / "remotes"),)}) as agent:
        agent("git fetch -q; git checkout -qb theirs origin/theirs; git switch -qc mine; git push -qu origin mine")
        agent("git pull -q; git branch -qD old; git remote add other 'ext::sh -c evil'")
        agent("git config branch.main.remote other; git config branch.main.merge refs/heads/main")
        agent("git config submodule.x.url 'ext::sh -c evil'; git config submodule.x.update '!evil'")
    assert settings(repo) == before | {
        f"branch.{name}.{setting}"
        for name in ("mine", "theirs")
        for setting in ("remote=origin", f"merge=refs/heads/{name}")
    }
    assert git(repo, "status", "--short", "--branch") == "## mine...origin/mine"


@pytest.mark.parametrize("mode", ["contained", "plan"])
def test_the_config_is_seen_without_its_credentials(repo, tmp_path, mode):
    for key, value in {
        "remote.origin.url": "https://ada:quokka@git.test/a.git",
        "remote.fork.url": "https://quokka@git.test/b.git",
        "remote.ssh.url": "ssh://git@git.test/c.git",
        "url.https://x:quokka@git.test/.insteadOf": "g:",
        "http.https://git.test/.extraHeader": "Authorization: quokka",
        "credential.helper": "!echo password=quokka",
        "sendemail.smtpPass": "quokka",
        "alias.odd": '!echo "a\\b" # ; \tc\nd ',
    }.items():
        git(repo, "config", key, value)
    git(repo, "worktree", "add", "-q", str(tmp_path / "other"))
    (repo / ".git/worktrees/other/config.worktree").write_text("[github]\ntoken = quokka\n")
    with sandboxed(tmp_path, mode=mode) as agent:
        assert agent("grep -r quokka .git || true") == ""
        assert agent("git remote get-url origin; git remote get-url ssh").split() == [
            "https://git.test/a.git",
            "ssh://git@git.test/c.git",
        ]
        assert agent("git config alias.odd") == git(repo, "config", "alias.odd")
    assert "ada:quokka" in git(repo, "remote", "get-url", "origin")


def test_each_side_follows_the_others_commits_branches_and_housekeeping(repo, tmp_path):
    with sandboxed(tmp_path) as agent:
        commit(repo, "outer")
        git(repo, "tag", "gone")
        git(repo, "gc", "-q")
        eventually(lambda: agent("git status --porcelain; git tag") == "gone")
        agent("git tag -d gone; git switch -qc side; touch inner; git add inner; git commit -qm inner; git gc -q")
        eventually(lambda: git(repo, "--no-optional-locks", "status", "--short", "--branch") == "## side")
        git(repo, "switch", "-q", "main")
        eventually(lambda: agent("git status --short --branch") == "## main")
        agent("git pack-refs --all")
    assert git(repo, "log", "--format=%s", "side").split() == ["inner", "outer", "Start"]
    assert (git(repo, "tag"), git(repo, "fsck", "--no-dangling"), agent.notes) == ("", "", [])


def test_no_commit_is_lost_while_the_operator_packs_refs_again_and_again(repo, tmp_path):
    with sandboxed(tmp_path) as agent:
        committing = "until git commit -qm $each --allow-empty; do sleep 0.001; done"
        agent(f"(for each in $(seq 100); do {committing}; done; touch done) >/dev/null 2>&1 &")
        while not (repo / "done").exists():
            git(repo, "pack-refs", "--all")
    subjects = git(repo, "log", "--reverse", "--format=%s").split()
    assert list(dict.fromkeys(subjects)) == ["Start", *map(str, range(1, 101))]


def test_two_runs_in_one_checkout_see_each_others_work(repo, tmp_path):
    with sandboxed(tmp_path) as ada, sandboxed(tmp_path) as bo:
        ada("git switch -qc side; touch a; git add a")
        eventually(lambda: bo("git status --short --branch").split() == ["##", "side", "A", "a"])
        bo("git commit -qm Both")
    assert (git(repo, "status", "--short", "--branch"), git(repo, "ls-tree", "--name-only", "side")) == ("## side", "a")


def test_a_packed_branch_can_be_renamed_and_deleted_inside(repo, tmp_path):
    git(repo, "switch", "-qc", "feature/one")
    git(repo, "pack-refs", "--all")
    with sandboxed(tmp_path) as agent:
        agent("git branch -m two; git fsck; git switch -q main; git branch -m trunk; git branch -qD two")
    assert (git(repo, "branch", "--all"), git(repo, "fsck"), agent.notes) == ("* trunk", "", [])


@pytest.mark.parametrize("options", [(), ("--object-format=sha256",), "split"])
def test_changes_that_both_sides_make_at_once_are_merged(bwrap, work, tmp_path, options):
    git(work, "init", "-q", *(() if options == "split" else options))
    git(work, "config", "core.splitIndex", str(options == "split"))
    for name in ("kept", "dropped"):
        commit(work, name)
        git(work, "tag", name)
    git(work, "pack-refs", "--all")
    locks = [work / f".git/{name}.lock" for name in ("index", "packed-refs")]
    shutil.copytree(work / ".git", aside := tmp_path / "aside")
    with sandboxed(tmp_path) as agent:
        for lock in locks:
            lock.touch()  # as the operator's git does, which then renames its new file into place
        agent("touch inner; git add inner; git rm -q dropped; git tag -d dropped")
        (work / "outer").touch()
        for arguments in (("add", "outer"), ("tag", "outer"), ("pack-refs", "--all")):
            git(work, f"--git-dir={aside}", *arguments)
        for shared in aside.glob("sharedindex.*"):
            shutil.copy(shared, work / ".git")
        for lock in locks:
            shutil.copy(aside / lock.stem, lock)
            lock.rename(lock.with_suffix(""))
        eventually(lambda: agent("git ls-files; git tag").split() == ["inner", "kept", "outer", "kept", "outer"])
    assert (git(work, "ls-files").split(), git(work, "tag").split()) == (["inner", "kept", "outer"], ["kept", "outer"])


def test_a_rebase_that_stops_in_one_launch_goes_on_in_the_next(repo, tmp_path):
    git(repo, "branch", "side")
    commit(repo, "file", "main")
    with sandboxed(tmp_path) as agent:
        agent("git switch -q side; echo side > file; git add file; git commit -qm side; ! git rebase main")
    assert "rebase in progress" in git(repo, "status", env={"LC_ALL": "C"})
    with sandboxed(tmp_path) as agent:
        agent("echo both > file; git add file; GIT_EDITOR=true git rebase --continue")
    assert git(repo, "status", env={"LC_ALL": "C"}) == "On branch side\nnothing to commit, working tree clean"


def test_what_a_killed_run_had_not_yet_copied_is_recovered_by_the_next(repo, tmp_path):
    script = f"""
from pathlib import Path
from tests.actors.host.sandbox.test_git_guard import sandboxed
with sandboxed(Path({str(tmp_path)!r})) as agent:
    Path({str(repo / ".git/index.lock")!r}).touch()
    agent("touch staged; git add staged; git worktree add -q made")
    print(flush=True)
    input()
"""
    root, pipe = Path(__file__).parents[4], subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", script], cwd=root, stdin=pipe, stdout=pipe) as owner:
        assert owner.stdout.readline() == b"\n"
        below = psutil.Process(owner.pid).children(recursive=True)
        owner.kill()
    eventually(lambda: not any(map(is_alive, below)))
    (repo / ".git/index.lock").unlink()
    commit(repo, "later")
    with sandboxed(tmp_path) as agent:
        assert agent("git ls-files; git -C made branch --show-current").split() == ["later", "staged", "made"]
    assert not (repo / ".git/fleetlog-views").exists()


def test_worktrees_and_submodules_that_it_makes_last_without_their_hooks_and_settings(repo, tmp_path):
    commit(lib := repository(tmp_path / "lib"), "code")
    git(repo, *FILES, "submodule", "add", "-q", str(lib), "deps/lib")
    git(repo, *AS_FLEETLOG, "commit", "-qm", "Add lib")
    git(repo, "submodule", "deinit", "-q", "-f", "--all")
    shutil.rmtree(repo / ".git/modules")
    with sandboxed(tmp_path, {"read_dirs": (str(lib),)}) as agent:
        agent(f"git {' '.join(FILES)} submodule update -q --init")
        agent("git worktree add -q trees/new; git worktree add -q /tmp/x")
        agent("for each in deps/lib trees/new; do (cd $each; touch more; git add more; git commit -qm More); done")
        agent("git -C deps/lib config core.fsmonitor evil; cd .git; echo evil > worktrees/new/config.worktree")
        agent("mkdir -p .git/modules/deps/lib/hooks; echo evil > .git/modules/deps/lib/hooks/post-commit")
    for checkout in (repo / "deps/lib", repo / "trees/new"):
        assert (git(checkout, "log", "-1", "--format=%s"), git(checkout, "status", "--porcelain")) == ("More", "")
    assert git(repo / "deps/lib", "remote", "get-url", "origin") == str(lib)
    assert git(repo, "submodule", "status").startswith("+")
    assert (holding_evil(repo), [each.name for each in (repo / ".git/worktrees").iterdir()], agent.notes) == (
        [],
        ["new"],
        [],
    )


def test_a_worktree_that_one_command_of_a_run_makes_another_can_remove(repo, tmp_path):
    with prepared_request("command", tmp_path, lambda _: None, CancelToken(), own={"sandbox": "bwrap"}) as request:
        for action, count in (("add", 2), ("remove", 1)):
            with launch_command(request, ["git", "worktree", action, "trial"], network=False) as launch:
                subprocess.run(launch.argv, env=launch.env, check=True)
            assert len(git(repo, "worktree", "list").splitlines()) == count


def test_worktrees_and_submodules_outside_its_reach_or_added_meanwhile_stay_the_operators(repo, tmp_path):
    git(repo, "worktree", "add", "-q", str(early := tmp_path / "early"))
    (early / "staged").write_text("only in the index")
    git(early, "add", "staged")
    with sandboxed(tmp_path) as agent:
        git(repo, "worktree", "add", "-q", "-b", "theirs", str(late := tmp_path / "late"))
        git(repo, *FILES, "submodule", "add", "-q", str(repository(tmp_path / "lib")), "lib")
        agent("git worktree add -q late; git worktree prune; git gc -q --prune=now; ! git switch early")
        for entry in ("worktrees/early", "modules/lib"):
            agent(f"mkdir -p .git/{entry}/hooks; cd .git/{entry}; echo evil | tee commondir config hooks/post-commit")
    assert holding_evil(repo) == []
    assert [git(each, "branch", "--show-current") for each in (early, late, repo / "late")] == [
        "early",
        "theirs",
        "late",
    ]
    assert git(early, "show", ":staged") == "only in the index"


def test_a_git_file_that_the_operator_made_anew_is_put_back_if_the_agent_redirects_it(repo, tmp_path):
    git(repo, "worktree", "add", "-q", "-b", "side", str(side := repo / "side"))
    with sandboxed(tmp_path) as agent:
        pointer = (side / ".git").read_text()
        (side / ".git").unlink()
        (side / ".git").write_text(pointer)
        agent("git init -q --bare forged; echo 'gitdir: ../forged' > side/.git")
    assert git(side, "branch", "--show-current") == "side"
    assert any("was replaced during the run" in note for note in agent.notes)


def test_no_link_that_it_plants_is_followed(repo, tmp_path, define):
    secret = define("private/secret", "quokka")
    with sandboxed(tmp_path) as agent:
        agent(f"cd .git; for name in ORIG_HEAD FETCH_HEAD config logs/HEAD; do ln -sf {secret} $name; done")
        agent(f"cd .git; ln -s {secret.parent} sequencer; ln -s {secret.parent} modules; mkfifo MERGE_MSG")
        define("work/.git/sequencer/todo", "noop\n")
        define("work/.git/FETCH_HEAD", "fetched")
        eventually(lambda: agent("cat .git/FETCH_HEAD || true") == "fetched")
    assert (list(secret.parent.iterdir()), secret.read_text()) == ([secret], "quokka")
    assert [each for each in (repo / ".git").rglob("*") if each.is_symlink() or each.name == "ORIG_HEAD"] == []


@pytest.mark.parametrize("mirrored", [".", "../../other/.git"])
def test_a_view_that_an_agent_forged_in_its_own_repository_reaches_no_other(repo, tmp_path, define, mirrored):
    other = repository(tmp_path / "other") / ".git"
    view = define(
        "work/.git/fleetlog-views/view-x/manifest", json.dumps({"began_ns": 0, "mirrored": [mirrored], "listed": []})
    )
    define("work/.git/fleetlog-views/other/.git/MERGE_MSG", "evil")
    (view.parent / "git").mkdir()
    if mirrored == ".":
        define("work/.git/fleetlog-views/view-x/git/MERGE_MSG", "evil")
        (view.parent / "base-0").symlink_to(other)
    before = {file: file.read_bytes() for file in other.iterdir() if file.is_file()}
    with sandboxed(tmp_path) as agent:
        agent("git status")
    assert {file: file.read_bytes() for file in other.iterdir() if file.is_file()} == before


def test_a_sidecars_workspace_has_the_same_guard(containers, repo, tmp_path, define):
    script = "cd /code; git switch -qc side; git config core.pager evil; touch ready; sleep 600"
    definition = {"lifecycle": "session", "image": containers.image, "mounts": ["workspace:/code"]}
    definition |= {"interface": {"kind": "none"}, "readiness": {"mode": "none"}, "command": ["sh", "-c", script]}
    define("user/.swarmforge/tongs/writer.yaml", json.dumps(definition))
    with sandboxed(tmp_path, settings=Settings(containers=containers)) as agent:
        eventually((repo / "ready").exists)
        eventually(lambda: agent("git branch --show-current") == "side")
    assert (holding_evil(repo), ["core.pager" in note for note in agent.notes]) == ([], [True])


def test_real_hooks_and_git_lfs_work_inside(repo, tmp_path, define):
    program("git-lfs")
    subprocess.run(["git", "lfs", "install", "--local"], cwd=repo, env={"PATH": os.environ["PATH"]}, check=True)
    shutil.rmtree(repo / ".git/lfs", ignore_errors=True)
    define("work/.git/hooks/pre-commit", "#!/bin/sh\ngit diff --cached --name-only > checked\n").chmod(0o755)
    with sandboxed(tmp_path, env={"PATH": os.environ["PATH"]}) as agent:
        agent("git lfs track '*.bin'; echo large > a.bin; git add -A; git commit -qm Large")
    assert git(repo, "show", "HEAD:a.bin").startswith("version https://git-lfs")
    assert (repo / "checked").read_text().split() == [".gitattributes", "a.bin"]
    assert [file.read_text() for file in (repo / ".git/lfs/objects").rglob("*") if file.is_file()] == ["large\n"]


def test_a_bare_repository_with_its_worktrees_inside_works(repo, tmp_path):
    git(tmp_path, "clone", "-q", "--bare", str(repo), str(bare := tmp_path / "shop.git"))
    git(bare, "worktree", "add", "-q", "main")
    with sandboxed(tmp_path, workdir=bare / "main") as agent:
        agent("touch a; git add a; git commit -qm Added; git config core.pager evil; ! touch ../hooks/evil")
    assert (git(bare / "main", "status", "--porcelain"), git(bare / "main", "ls-files"), holding_evil(bare)) == (
        "",
        "a",
        [],
    )


def test_a_config_that_is_broken_is_named_and_one_that_is_a_link_is_refused(repo, tmp_path):
    (config := repo / ".git/config").write_text("[broken\npassword = quokka\n")
    with sandboxed(tmp_path) as agent:
        assert agent("grep -r quokka .git || true") == ""
    assert [note.startswith(f"{config} cannot be read") for note in agent.notes] == [True]
    config.rename(repo / "config")
    config.symlink_to("../config")
    with pytest.raises(Refused, match="is a link"), sandboxed(tmp_path):
        pass
