"""A real Radicale on loopback, and a phone that talks to it in plain HTTP and iCalendar."""

import re
import socket
import subprocess
import sys
from html import unescape
from uuid import uuid4

import httpx2

from tests.support.terminal import eventually

PASSWORD = "öpen sesame 4711"
_ACCOUNTS = 100
_SPACES = 'xmlns="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav"'


class Radicale:
    """A real CalDAV server."""

    def __init__(self, folder):
        self.folder = folder
        self._names = [f"user{number}" for number in range(_ACCOUNTS)]
        (folder / "users").write_text("".join(f"{name}:{PASSWORD}\n" for name in self._names), encoding="utf-8")

    def __enter__(self):
        # Another test can take the port between its choice and Radicale's start.
        for _ in range(5):
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", 0))
                port = probe.getsockname()[1]
            self.url, said = f"http://127.0.0.1:{port}/", self.folder / "log"
            command = [sys.executable, "-m", "radicale", "--config", "", "--server-hosts", f"127.0.0.1:{port}"]
            command += ["--auth-type", "htpasswd", "--auth-htpasswd-filename", self.folder / "users"]
            command += ["--auth-htpasswd-encryption", "plain", "--auth-delay", "0", "--logging-level", "info"]
            command += ["--storage-filesystem-folder", self.folder / "storage"]
            with said.open("wb") as output:
                self._process = subprocess.Popen(command, stdout=output, stderr=output)
            eventually(lambda said=said: self._process.poll() is not None or "server ready" in said.read_text())
            if self._process.poll() is None:
                return self
        raise AssertionError(said.read_text())

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def phone(self):
        """On an account of its own."""
        return Phone(self, self._names.pop())


class Phone:
    """A CalDAV client that does what a to-do app on a phone does."""

    def __init__(self, server, user):
        self.user, self.url = user, server.url
        self.http = httpx2.Client(base_url=server.url, auth=(user, PASSWORD), trust_env=False, verify=False)

    def ask(self, method, path, body="", **headers):
        return self.http.request(method, path, content=body.encode(), headers=headers).raise_for_status().text

    def _found(self, path, name):
        listing = self.ask("PROPFIND", path, f"<propfind {_SPACES}><prop><{name}/></prop></propfind>", Depth="1")
        return re.findall(rf"<href>([^<]*)</href><propstat><prop><{name}>([^<]*)<", listing)

    def lists(self):
        return {unescape(name): path for path, name in self._found(f"/{self.user}/", "displayname")}

    def make_list(self, name):
        properties = f"<set><prop><displayname>{name}</displayname></prop></set>"
        self.ask("MKCALENDAR", f"/{self.user}/{uuid4()}/", f"<c:mkcalendar {_SPACES}>{properties}</c:mkcalendar>")

    def items(self, name):
        return [path for path, _ in self._found(self.lists()[name], "getetag") if path.endswith(".ics")]

    def titles(self, name):
        return sorted(self.read(item)["SUMMARY"] for item in self.items(name))

    def add(self, name, title, *lines, kind="VTODO", uid=None):
        own = (f"UID:{uid or uuid4()}", "DTSTAMP:20270101T000000Z", f"SUMMARY:{title}", *lines)
        self._put(item := f"{self.lists()[name]}{uuid4()}%20x.ics", (f"BEGIN:{kind}", *own, f"END:{kind}"))
        return item

    def lines(self, item):
        unfolded = re.sub(r"\r?\n[ \t]", "", self.ask("GET", item))
        return re.search(r"BEGIN:VTODO.*END:VTODO", unfolded, re.DOTALL)[0].splitlines()

    def read(self, item):
        """Each property's value, without its parameters."""
        return {re.split("[;:]", line)[0]: line.partition(":")[2] for line in self.lines(item)}

    def edit(self, item, *lines, drop=()):
        names = {*drop, *(re.split("[;:]", line)[0] for line in lines)}
        first, *rest = (line for line in self.lines(item) if re.split("[;:]", line)[0] not in names)
        self._put(item, (first, *lines, *rest))

    def delete(self, path):
        self.ask("DELETE", path)

    def _put(self, item, lines):
        whole = ("BEGIN:VCALENDAR", "VERSION:2.0", "PRODID:-//Phone//EN", *lines, "END:VCALENDAR", "")
        self.ask("PUT", item, "\r\n".join(whole), **{"Content-Type": "text/calendar; charset=utf-8"})
