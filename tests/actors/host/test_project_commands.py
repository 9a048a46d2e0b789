import subprocess

import pytest

from fleetlog.actors.host import project_commands
from fleetlog.actors.host.failed_tests import failed_tests
from fleetlog.actors.host.worktrees.secret_files import is_secret_file

PACKAGE = {"package.json": '\ufeff{"devDependencies": {"mocha": "*"}}'}


@pytest.mark.parametrize(
    ("files", "start"),
    [
        (
            {"uv.lock": "", "pyproject.toml": "[project.optional-dependencies]\ntest = []\ngpu = []"},
            "uv sync --frozen --extra test",
        ),
        ({"poetry.lock": "", "pyproject.toml": "broken ["}, "POETRY_VIRTUALENVS_IN_PROJECT=true poetry install"),
        (PACKAGE | {"package-lock.json": ""}, "npm ci"),
        (PACKAGE, "npm install --no-package-lock"),
        (PACKAGE | {"pnpm-lock.yaml": "", "package-lock.json": ""}, "CI=true pnpm install --frozen-lockfile"),
        ({"package.json": '{"packageManager": "npm@11"}', "yarn.lock": "", "package-lock.json": ""}, "npm ci"),
        (PACKAGE | {"yarn.lock": "# yarn lockfile v1"}, "yarn install --frozen-lockfile"),
        (PACKAGE | {"yarn.lock": "__metadata:\n  version: 8"}, "yarn install --immutable"),
        (PACKAGE | {"bun.lock": ""}, "bun install --frozen-lockfile"),
        ({"Cargo.lock": "", "go.sum": ""}, "cargo fetch && go mod download"),
        ({"package.json": "{}"}, "None"),
    ],
)
def test_the_set_up_command_follows_from_the_lock_file(tmp_path, files, start):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert str(project_commands.setup_command(tmp_path)).startswith(start)


@pytest.mark.parametrize(
    ("output", "names"),
    [
        (
            "FAILED tests/a.py::test_b[x y] - assert 1 == 2\nERROR tests/c.py\n1 failed",
            ["tests/a.py::test_b[x y]", "tests/c.py"],
        ),
        ("FAIL: test_a (t.T.test_a)\nRan 1 test\n\nFAILED (failures=1)", ["test_a (t.T.test_a)"]),
        ("--- FAIL: TestA (0.01s)\nFAIL\nFAIL\tshop\t0.2s\nFAIL\tshop/b [build failed]", ["TestA", "shop/b"]),
        ("test a::b ... ok\ntest a::c ... FAILED", ["a::c"]),
        ("ok 1 a\nnot ok 2 equal\nnot ok 3 equal\nnot ok 4 later # TODO", ["equal", "equal"]),
        ("\x1b[31m✖ adds (1.2ms)\x1b[0m\r\n✖ failing tests:", ["adds"]),
        (" FAIL  a.test.js (5.1 s)\n  ● Cart › adds\n  ● Console", ["Cart › adds", "a.test.js"]),
        ("    1) adds\n\n  1 failing\n\n  1) Cart\n       adds:\n     Error: no", ["Cart adds"]),
        ("make: *** [test] Error 1", []),
    ],
)
def test_failures_are_named_without_what_differs_from_run_to_run(output, names):
    assert failed_tests(output) == names


@pytest.mark.parametrize(
    ("path", "content", "is_secret"),
    [
        *((path, "", True) for path in (".env", "api/.env.production", "prod.env", "id_ed25519", "a.p12", ".netrc")),
        *((path, "", False) for path in (".env.example", ".env.d.ts", "env.py", "id_ed25519.pub", "credentials.py")),
        ("ca.pem", "-----BEGIN CERTIFICATE-----", False),
        ("tls.pem", "-----BEGIN EC PRIVATE KEY-----", True),
        (".npmrc", "//host/:_authToken=${NPM_TOKEN}", False),
        (".npmrc", "//host/:_authToken=abc", True),
    ],
)
def test_which_files_are_secret(path, content, is_secret):
    assert is_secret_file(path, content.encode) == is_secret


def test_the_command_for_a_package_of_unittest_cases_runs_them(tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/__init__.py").write_text("from unittest import TestCase")
    (tmp_path / "tests/test_a.py").write_text("from . import TestCase\nclass A(TestCase):\n    def test_a(self): pass")
    ran = subprocess.run(project_commands.test_command(tmp_path), shell=True, cwd=tmp_path, capture_output=True)
    assert (ran.returncode, b"Ran 1 test" in ran.stderr) == (0, True)
