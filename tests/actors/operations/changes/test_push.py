"""An agent asks for a push, and the host makes it."""

import os
from contextlib import contextmanager
from unittest.mock import patch

import pytest

from fleetlog.actors.gateway.tools.catalogue import TOOLS
from fleetlog.actors.host.git import git
from fleetlog.actors.operations.caller import open_caller
from fleetlog.actors.operations.chat.approvals import answer_approval
from fleetlog.events.errors import Refused
from tests.support.programs import program
from tests.support.servers.github_server import REPO


@pytest.fixture
def remote(shop, tmp_path):
    git(tmp_path, "init", "-q", "--bare", "-b", "main", "remote.git")
    shop.git("remote", "add", "origin", str(tmp_path / "remote.git"))
    shop.git("push", "-q", "origin", "main")
    return tmp_path / "remote.git"


def refs_of(remote):
    return dict(
        line.split() for line in git(remote, "for-each-ref", "--format=%(refname:short) %(objectname)").split("\n")
    )


@contextmanager
def as_run(fleet, run):
    with patch.dict(os.environ, fleet.env, clear=True), open_caller(fleet.instance, "ada", run) as caller:
        yield caller


def ask(fleet, task, **arguments):
    with as_run(fleet, fleet.runs_of(task)[-1]) as caller:
        return TOOLS["request_push"](caller, {"wait_seconds": 0, **arguments})


def test_exactly_the_approved_commit_is_pushed_and_no_hook_runs(fleet, shop, remote):
    shop.shell(
        "printf '#!/bin/sh\\ntouch ran\\n' > .git/hooks/pre-push; chmod +x .git/hooks/pre-push;"
        " git config push.followTags true"
    )
    change = fleet.change(task := fleet.do(shop, "Add", "touch a; git add a; git commit -qm 'Add a'; git tag -am 1 v1"))
    before, asked = refs_of(remote), ask(fleet, task)
    fleet.work()
    assert (asked.status, refs_of(remote)) == ("pending", before)
    listed = shop("approval", "list").stdout
    assert all(each in listed for each in (change.commit, f"new branch {change.branch} of origin ({remote})", "Add a"))
    shop.shell(
        f"git update-ref refs/heads/{change.branch} $(git commit-tree -m Later -p {change.branch} main^{{tree}})"
    )
    assert f"Pushed {change.commit[:10]}" in shop("approve", asked.id).stdout
    assert (refs_of(remote), (shop / "ran").exists()) == (before | {change.branch: change.commit}, False)


def test_a_denial_a_moved_branch_and_a_changed_remote_push_nothing(fleet, shop, remote, tmp_path):
    task = fleet.do(shop, "Add", "touch a")
    denied, overtaken, redirected = (ask(fleet, task, branch=name).id for name in ("one", "main", "three"))
    shop.commit({"newer": ""})
    shop.git("push", "-q", "origin", "main")
    before = refs_of(remote)
    shop("deny", denied)
    assert "rejected" in shop("approve", overtaken, exit=1).stderr
    with pytest.raises(Refused, match="nothing is ever force-pushed"):
        ask(fleet, task, branch="main")
    for branch in ("+main", "a:main", "refs/tags/v1", "--mirror"):
        with pytest.raises(Refused, match="not the name of a branch"):
            ask(fleet, task, branch=branch)
    shop.git("remote", "set-url", "origin", str(tmp_path / "elsewhere"))
    assert "no longer leads to" in shop("approve", redirected, exit=1).stderr
    fleet.work()
    assert refs_of(remote) == before


def test_a_standing_approval_covers_only_the_tasks_own_branch_and_no_ci_file(fleet, shop, remote):
    shop("project", "set", "--auto-push")
    plain = fleet.do(shop, "Add", "touch a")
    workflow = "mkdir -p .github/workflows; touch .github/workflows/x.yml b; git add -A; git commit -qm CI"
    # It takes the file out again, and makes the repository's own record say that the remote has all of it.
    sly = fleet.do(
        shop, "Sly", f"{workflow}; git rm -qr .github; git commit -qm Out; git update-ref refs/remotes/origin/x HEAD"
    )
    asked = [
        ask(fleet, plain),
        ask(fleet, plain, branch="main"),
        ask(fleet, plain, branch="fleetlog/other"),
        ask(fleet, sly),
        ask(fleet, plain, commit=shop.git("commit-tree", "-m", "Private", "-p", "main", "main^{tree}")),
    ]
    assert [each.status for each in asked] == ["pushing", *["pending"] * 4]
    fleet.work()
    assert refs_of(remote).keys() == {"main", fleet.change(plain).branch}
    assert "It changes CI files" in shop("approval", "list").stdout


def test_a_secret_file_is_not_pushed(fleet, shop, remote):
    run = fleet.chat(shop, "touch .env; git add -A; git commit -qm 1; git rm -q .env; git commit -qm 2")
    with as_run(fleet, run) as caller, pytest.raises(Refused, match=r"add \.env, which holds secrets"):
        TOOLS["request_push"](caller, {})


def test_lfs_files_are_whole_in_the_worktree_and_the_host_uploads_new_ones(fleet, shop, remote, tmp_path):
    program("git-lfs")
    shop.shell("git lfs install; git lfs track '*.bin'; seq 1000 > old.bin; git add -A; git commit -qm LFS")
    task = fleet.do(shop, "Add", "tac old.bin > new.bin")
    assert shop.git("show", f"{fleet.change(task).branch}:new.bin").endswith(
        f"size {(shop / 'old.bin').stat().st_size}"
    )
    with fleet.operator() as caller:
        answer_approval(caller, ask(fleet, task, branch="main").id, approved=True)
    fleet.work()
    shop.shell(f"git clone -q 'file://{remote}' '{tmp_path}/clone'")
    assert (tmp_path / "clone/new.bin").read_text().startswith("1000\n999\n")


def test_a_pull_request_is_opened_with_the_operators_login_which_reaches_no_log(fleet, shop, github):
    github.tokens[token := "operators-own-token-1234"] = float("inf")
    fleet.env["GH_TOKEN"] = token
    fleet.set("github.api_url", github.url)
    shop.git("remote", "add", "origin", f"{github.url.replace('//', f'//x-access-token:{token}@')}/{REPO}.git")
    shop.git("push", "-q", "origin", "+main:trunk")
    task = fleet.do(shop, "Add", "touch a")
    asked = ask(fleet, task, pull_request_title="Add `a`", pull_request_body="$(As it is)")
    assert f"{REPO}/pull/1" in shop("approve", asked.id).stdout
    [pull] = github.pulls
    assert (pull["title"], pull["body"], pull["base"]["ref"], pull["head"]["sha"]) == (
        "Add `a`",
        "$(As it is)",
        "trunk",
        fleet.change(task).commit,
    )
    assert token not in str(fleet.events())


def test_discarding_a_change_denies_its_push(fleet, shop, remote):
    asked = ask(fleet, task := fleet.do(shop, "Add", "touch a"), branch="main")
    assert f"for {task}" in shop("approval", "list").stdout
    shop("task", "discard", task)
    assert "was denied already" in shop.refused("approve", asked.id)


def test_a_repository_that_a_run_makes_in_a_package_of_the_operators_is_not_pushed_from(fleet, shop, remote):
    (shop / "package").mkdir()
    run = fleet.chat(shop / "package", "git init -q; git commit -q --allow-empty -m 1")
    with as_run(fleet, run) as caller, pytest.raises(Refused, match="A run may have made the repository"):
        TOOLS["request_push"](caller, {})
