"""A project of the operator's, in which `fleetlog` is run."""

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

    def commit(self, files):
        for name, text in files.items():
            (self / name).parent.mkdir(parents=True, exist_ok=True)
            (self / name).write_text(text)
        self.git("add", "--", *files)
        self.git("commit", "-qm", "By the operator")

    def plan(self, spec):
        self.commit({"SPEC.md": spec})
        return [task["id"] for task in self.json("plan", "--generate")["tasks"]]

    @property
    def branches(self):
        return self.git("branch", "--format=%(refname:short)").split()
