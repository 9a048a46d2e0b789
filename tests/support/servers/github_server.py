"""GitHub on loopback: one App, one private repository that real git serves over HTTP, and the REST calls around it."""

import base64
import json
import os
import re
import subprocess
import time
from datetime import UTC, datetime
from threading import RLock
from urllib.parse import parse_qs, unquote, urlsplit
from uuid import uuid4

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.programs import program
from tests.support.servers.loopback import LoopbackServer, QuietHandler

REPO, SLUG, APP_ID, BOT_ID = "acme/shop", "acme-ada", "314", 271828
BOT = f"{SLUG}[bot] <{BOT_ID}+{SLUG}[bot]@users.noreply.github.com>"


class GitHubServer(LoopbackServer):
    """A stand-in for GitHub."""

    def __init__(self, folder):
        self.folder, self.lock = folder / "github", RLock()
        self.repository = self.folder / f"{REPO}.git"
        self.key = rsa.generate_private_key(65537, 2048)
        self.tokens, self.token_life_s = {}, 3600
        self.pulls, self.releases, self.calls = [], [], []
        self.conclusion = lambda commit: "success"  # of each commit's one check run; None while it runs
        self.before = self.after = lambda method, path: None
        self.repository.mkdir(parents=True)
        self.git("init", "--bare", "--initial-branch=trunk")
        self.git("update-ref", "refs/heads/trunk", self.git("commit-tree", self.git("mktree"), "-m", "Begin"))
        super().__init__(GitHubHandler)

    def git(self, *arguments):
        who = ("-c", "user.name=GitHub", "-c", "user.email=github@example.invalid")
        argv, env = [program("git"), *who, *arguments], {"PATH": os.defpath}
        done = subprocess.run(argv, cwd=self.repository, env=env, input="", capture_output=True, text=True)
        return None if done.returncode else done.stdout.strip()

    def connect(self, fleetlog, settings=""):
        pem = self.key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )
        (key_file := fleetlog.folder / "ada.pem").write_bytes(pem)
        with fleetlog.instance.env_file.open("a") as env:
            env.write(f"ADA_GITHUB_APP_ID={APP_ID}\nADA_GITHUB_APP_KEY_FILE={key_file}\n")
        repos = f'repos.shop = {{repo = "{REPO}"{settings and ", "}{settings}}}'
        fleetlog.set("github", f'{{api_url = "{self.url}", poll = "600ms", {repos}}}')
        fleetlog("agent", "identity", "ada", "--github-app", "acme-{agent}")

    def is_valid(self, token):
        return self.tokens.get(token, 0) > time.time()

    def as_app(self, path, signed):
        try:
            claims = jwt.decode(signed, self.key.public_key(), ["RS256"], issuer=APP_ID, options={"require": ["iat"]})
            assert claims["exp"] <= time.time() + 600
        except (jwt.PyJWTError, AssertionError):
            return 401, {"message": "A JSON web token could not be decoded"}
        if path == "/app/installations/7/access_tokens":
            expires = self.tokens[token := f"ghs_{APP_ID}_{uuid4().hex}.{uuid4()}"] = time.time() + self.token_life_s
            return 201, {"token": token, "expires_at": datetime.fromtimestamp(expires, UTC).isoformat()}
        return 200, {"/app": {"slug": SLUG}, "/app/installations": [{"id": 7, "account": {"login": "Acme"}}]}[path]

    def answer(self, method, path, query, fields):
        def page(items):
            size, number = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
            return items[size * (number - 1) :][:size]

        match method, path.strip("/").split("/")[3:]:
            case "GET", []:
                return 200, {"full_name": REPO, "default_branch": "trunk"}
            case "GET", ["pulls"]:
                found = [p for p in self.pulls if f"acme:{p['head']['ref']}" == query["head"]]
                found = [self.pull(p) for p in found if query.get("state", "open") in ("all", p["state"])]
                return 200, page([{k: v for k, v in p.items() if not k.startswith("merge")} for p in found])
            case "POST", ["pulls"]:
                return self.open(**fields)
            case "GET", ["pulls", number]:
                return 200, self.pull(self.pulls[int(number) - 1])
            case "PUT", ["pulls", number, "merge"]:
                return self.merge(self.pull(self.pulls[int(number) - 1]), fields["sha"])
            case "GET", ["commits", commit, "check-runs"]:
                ended = self.conclusion(commit)
                run = {"name": "tests", "status": "completed" if ended else "in_progress", "conclusion": ended}
                return 200, {"total_count": 1, "check_runs": page([run])}
            case "GET", ["commits", _, "status"]:
                return 200, {"state": "pending", "total_count": 0, "statuses": []}
            case "GET", ["branches", name]:
                return 200, {"commit": {"sha": self.git("rev-parse", name)}}
            case "GET", ["releases", "latest"] if self.releases:
                return 200, self.releases[-1]
            case "POST", ["releases"]:
                return self.release(fields["tag_name"], fields["target_commitish"])
            case "GET", ["compare", span]:
                is_in = self.git("merge-base", "--is-ancestor", *span.split("...")) is not None
                return 200, {"status": "ahead" if is_in else "behind"}
        return 404, {"message": "Not Found"}

    def pull(self, pull):
        if pull["state"] == "open":
            pull["head"]["sha"] = self.git("rev-parse", pull["head"]["ref"])
            pull["tree"] = self.git("merge-tree", "--write-tree", "trunk", pull["head"]["sha"])
            pull |= {"mergeable": bool(pull["tree"]), "mergeable_state": "clean" if pull["tree"] else "dirty"}
        return pull

    def open(self, head, base, title, body):
        is_open = any(p["head"]["ref"] == head and p["state"] == "open" for p in self.pulls)
        if is_open or not self.git("rev-list", f"{base}..{head}"):
            return 422, {"message": "Validation Failed"}
        number = len(self.pulls) + 1
        pull = {"number": number, "html_url": f"{self.url}/{REPO}/pull/{number}", "title": title, "body": body}
        pull |= {"state": "open", "merged": False, "draft": False, "user": {"login": f"{SLUG}[bot]"}}
        self.pulls.append(pull | {"head": {"ref": head, "repo": {"full_name": REPO}}, "base": {"ref": base}})
        return 201, self.pull(self.pulls[-1])

    def merge(self, pull, sha):
        if pull["state"] != "open" or not pull["mergeable"]:
            return 405, {"message": "Pull Request is not mergeable"}
        if sha != pull["head"]["sha"]:
            return 409, {"message": "Head branch was modified. Review and try the merge again."}
        commit = self.git("commit-tree", pull["tree"], "-p", "trunk", "-p", sha, "-m", f"Merge #{pull['number']}")
        self.git("update-ref", "refs/heads/trunk", commit)
        pull |= {
            "state": "closed",
            "merged": True,
            "merge_commit_sha": commit,
            "closed_at": f"{datetime.now(UTC):%FT%TZ}",
        }
        return 200, {"sha": commit, "merged": True}

    def release(self, tag, commit="trunk"):
        if self.git("tag", tag, commit) is None:
            return 422, {"message": "Validation Failed"}
        self.releases.append({"tag_name": tag})
        return 201, self.releases[-1]


class GitHubHandler(QuietHandler):
    def do_GET(self):
        server, url, body = self.server, urlsplit(self.path), self.body()
        path, (scheme, _, credential) = unquote(url.path), self.headers.get("authorization", "").partition(" ")
        if path.startswith(f"/{REPO}.git/"):
            user, _, token = base64.b64decode(credential if scheme == "Basic" else "").decode().partition(":")
            if user != "x-access-token" or not server.is_valid(token):
                return self.reply(401, b"", {"www-authenticate": 'Basic realm="GitHub"'})
            return self.reply(*self.git(url, body))
        server.calls.append((self.command, path))
        if self.headers["x-github-api-version"] != "2022-11-28":
            return self.reply(400, {"message": "This stand-in has one version"})
        if path.startswith("/users/"):
            return self.reply(
                *(200, {"id": BOT_ID}) if path == f"/users/{SLUG}[bot]" else (404, {"message": "Not Found"})
            )
        if path.startswith("/app"):
            return self.reply(*server.as_app(path, credential))
        if not server.is_valid(credential):
            return self.reply(401, {"message": "Bad credentials"})
        if not (answer := server.before(self.command, path)):
            query = {name: values[0] for name, values in parse_qs(url.query).items()}
            with server.lock:
                answer = server.answer(self.command, path, query, json.loads(body or "{}"))
            server.after(self.command, path)
        return self.reply(*answer)

    do_POST = do_PUT = do_GET

    def git(self, url, body):
        env = {
            "PATH": os.defpath,
            "GIT_PROJECT_ROOT": self.server.folder,
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": url.path,
            "QUERY_STRING": url.query,
            "REQUEST_METHOD": self.command,
            "REMOTE_USER": "app",
            "CONTENT_TYPE": self.headers["content-type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["content-encoding"] or "",
        }
        printed = subprocess.run([program("git"), "http-backend"], env=env, input=body, capture_output=True).stdout
        self.server.after(self.command, url.path)
        head, _, content = printed.partition(b"\r\n\r\n")
        return 200, content, re.findall(r"(Content-Type): (\S+)", head.decode())
