"""A project of the operator's, in which `fleetlog` is run."""

import subprocess

from fleetlog.actors.host.git import AS_FLEETLOG, git


class Repository:
    """A git repository in which a test runs `fleetlog`."""

    def __init__(self, fleetlog, folder):
        self.fleetlog, self.folder = fleetlog, folder
        folder.mkdir()
        self.git("init", "-q", "-b", "main")
        self.commit({"test.sh": "! grep -rs --include='*.txt' broken .\n"})

    def __truediv__(self, name):
        return self.folder / name

    def __call__(self, *arguments, **options):
        return self.fleetlog(*arguments, cwd=self.folder, **options)

    def json(self, *arguments, **options):
        return self.fleetlog.json(*arguments, cwd=self.folder, **options)

    def refused(self, *arguments):
        return self.fleetlog.refused(*arguments, cwd=self.folder)

    def git(self, *arguments):
        return git(self.folder, *AS_FLEETLOG, *arguments)

    def shell(self, script, **variables):
        """Run a script here, as the operator."""
        who = {f"GIT_{role}_{part}": "Kim" for role in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}
        env = self.fleetlog.env | who | variables
        done = subprocess.run(["sh", "-ec", script], cwd=self.folder, env=env, capture_output=True, text=True)
        assert not done.returncode, done.stderr

    def commit(self, files):
        for name, text in files.items():
            (self / name).parent.mkdir(parents=True, exist_ok=True)
            (self / name).write_text(text)
        self.git("add", "--", *files)
        self.git("commit", "-qm", "By the operator")

    def make_dirty(self):
        """Leave a staged edit, an unstaged one on top of it, and an untracked file, and return how all that looks."""
        self.commit({"notes.md": "mine\n"})
        (self / "notes.md").write_text("staged\n")
        self.git("add", "notes.md")
        (self / "notes.md").write_text("not staged\n")
        (self / "new.md").write_text("untracked\n")
        return self.uncommitted

    @property
    def uncommitted(self):
        return (
            self.git("branch", "--show-current"),
            self.git("status", "--porcelain"),
            self.git("diff"),
            self.git("diff", "--cached"),
        )

    def plan(self, spec):
        self.commit({"SPEC.md": spec})
        return [task["id"] for task in self.json("plan", "--generate")["tasks"]]

    @property
    def branches(self):
        return self.git("branch", "--format=%(refname:short)").split()
