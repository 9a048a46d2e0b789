"""The CalDAV server. Each change names the version that it replaces, so none overwrites an edit unseen."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote, urljoin, urlsplit
from uuid import uuid4
from xml.sax.saxutils import escape

from msgspec import Struct

from fleetlog.actors.connectors.shared.errors import Denied, Outage, Overtaken, Rejected
from fleetlog.actors.operations.caller import Caller
from fleetlog.events.rules.caldav.mirror import synced_lists

if TYPE_CHECKING:
    from caldav.response import DAVResponse

PASSWORD = "FLEETLOG_CALDAV_PASSWORD"
_TIMEOUT_S = 15
_SPACES = 'xmlns="DAV:" xmlns:c="urn:ietf:params:xml:ns:caldav" xmlns:s="http://calendarserver.org/ns/"'


class CalDavCollection(Struct, frozen=True):
    """A calendar on the server that can hold tasks."""

    url: str
    name: str
    stamp: str | None = None  # changes with any of its items


class CalDavClient:
    """A session with the CalDAV server, under the account in the settings."""

    def __init__(self, caller: Caller) -> None:
        from caldav.davclient import DAVClient

        from fleetlog.actors.host.http_clients import may_use_proxy

        settings, password = caller.settings.caldav, caller.recorder.secret(PASSWORD)
        if not settings.url:
            raise Denied("No CalDAV server is set. Run `fleetlog config set caldav.url ADDRESS`.")
        if not settings.username:
            raise Denied("The CalDAV account has no name. Run `fleetlog config set caldav.username NAME`.")
        if not password:
            raise Denied(f"The CalDAV account has no password. Add {PASSWORD} to .env.")
        self.url, self.username = settings.url, settings.username
        with self._failures():
            self._client = DAVClient(
                self.url,
                username=self.username,
                password=password,
                timeout=_TIMEOUT_S,
                enable_rfc6764=False,
                rate_limit_handle=False,
            )
        if not may_use_proxy(self.url):
            self._client.proxy = ""  # None would mean the environment's

    def close(self) -> None:
        self._client.close()

    @cached_property
    def _home(self) -> str:
        with self._failures():
            try:
                principal: Any = self._client.get_principal()
                return _folder(str(principal.calendar_home_set.url))
            except (AttributeError, AssertionError, TypeError):  # how the library meets an answer that lacks a part
                raise self._not_caldav from None

    @property
    def _not_caldav(self) -> Outage:
        return Outage(f"{self.url} does not answer as a CalDAV server. Check it, and caldav.url.")

    def collections(self) -> list[CalDavCollection]:
        """Those that can hold tasks."""
        asked = "<displayname/><resourcetype/><sync-token/><s:getctag/><c:supported-calendar-component-set/>"
        found = []
        for url, entry in self._entries(self._home, asked):
            kinds = [kind.get("name") for kind in entry.iterfind(".//{*}comp")]
            if entry.find(".//{*}resourcetype/{*}calendar") is not None and (not kinds or "VTODO" in kinds):
                name = entry.findtext(".//{*}displayname") or unquote(url.rstrip("/").rpartition("/")[2])
                stamp = entry.findtext(".//{*}getctag") or entry.findtext(".//{*}sync-token")
                found.append(CalDavCollection(_folder(url), name.strip().lower(), stamp or None))
        return sorted(found, key=lambda collection: collection.url)

    def create(self, name: str) -> CalDavCollection:
        url = f"{self._home}{uuid4()}/"
        kinds = '<c:supported-calendar-component-set><c:comp name="VTODO"/></c:supported-calendar-component-set>'
        properties = f"<set><prop><displayname>{escape(name)}</displayname>{kinds}</prop></set>"
        self._ask("MKCALENDAR", url, f"<c:mkcalendar {_SPACES}>{properties}</c:mkcalendar>")
        return CalDavCollection(url, name)

    def etags(self, collection: str) -> dict[str, str]:
        entries = self._entries(collection, "<getetag/>")
        return {url: entry.findtext(".//{*}getetag") or "" for url, entry in entries if _folder(url) != collection}

    def get(self, item: str) -> str:
        answer = self._ask("GET", item)
        try:
            return answer.raw
        except UnicodeDecodeError:
            raise Rejected("It is not UTF-8. Save it again in the app, or delete it.") from None

    def put(self, item: str, body: str, etag: str | None) -> str:
        """The new etag, which is empty where the server has not stored the item as it was sent."""
        condition = {"If-None-Match": "*"} if etag is None else {"If-Match": etag}
        answer = self._ask("PUT", item, body, {"Content-Type": "text/calendar; charset=utf-8", **condition})
        return str(answer.headers.get("ETag") or "")

    def delete(self, item: str, etag: str) -> None:
        self._ask("DELETE", item, headers={"If-Match": etag})

    def move(self, item: str, collection: str) -> None:
        self._ask("MOVE", item, headers={"Destination": f"{collection}{uuid4()}.ics", "Overwrite": "F"})

    def _entries(self, url: str, properties: str) -> Iterator[tuple[str, Any]]:
        try:
            answer = self._ask(
                "PROPFIND", url, f"<propfind {_SPACES}><prop>{properties}</prop></propfind>", {"Depth": "1"}
            )
        except Overtaken:
            raise Outage(f"{url} has gone from the server. If that lasts, check caldav.url.") from None
        # Anything else would read as a list whose tasks were all deleted.
        if answer.status != 207 or answer.tree is None or not (entries := answer.tree.findall("{*}response")):
            raise self._not_caldav
        for entry in entries:
            if " 507" in (entry.findtext("{*}status") or ""):
                raise Rejected("The server lists only a part of it. Delete some of its completed tasks.")
            yield _plain(urljoin(url, (entry.findtext("{*}href") or "").strip()), url), entry

    def _ask(self, method: str, url: str, body: str = "", headers: Mapping[str, str] | None = None) -> "DAVResponse":
        with self._failures(is_login=False):
            answer = self._client.request(url, method, body, headers or {})
        if answer.status in (404, 412) and method != "MKCALENDAR":
            raise Overtaken
        if answer.status in (502, 504):
            raise Outage(f"{self.url} answers HTTP {answer.status}. Check that the CalDAV server behind it is up.")
        if answer.status >= 300:
            raise Rejected(f"The server answers {method} with HTTP {answer.status}. Its own log says why.")
        return answer

    @contextmanager
    def _failures(self, *, is_login: bool = True) -> Iterator[None]:
        """The libraries' own messages can quote a request, so none is passed on."""
        from caldav.lib.error import AuthorizationError, DAVError, RateLimitError

        try:
            yield
        except AuthorizationError as error:
            if error.status == 403 and not is_login:
                raise Rejected(f"The server forbids it. Give {self.username} the right to write there.") from None
            if error.status == 403:
                raise Denied(f"{self.url} is closed to {self.username}. Check caldav.url, and that account.") from None
            raise Denied(
                f"{self.url} refuses the login of {self.username}. Check caldav.username, and {PASSWORD} in .env."
            ) from None
        except RateLimitError:
            raise Outage(f"{self.url} is busy or limits its requests. If that lasts, raise caldav.poll.") from None
        except OSError as error:
            if "certificate" in str(error).lower():
                raise Outage(f"The certificate of {self.url} is not trusted. Renew it, or trust its issuer.") from None
            raise Outage(f"Cannot reach {self.url}. Check that the server is up, and caldav.url.") from None
        except (DAVError, SyntaxError, ValueError, NotImplementedError):
            raise self._not_caldav from None


def check_access(caller: Caller) -> str:
    """Logs in and reads the lists, and changes nothing."""
    with closing(CalDavClient(caller)) as server:
        names, wanted = {collection.name for collection in server.collections()}, synced_lists(caller.settings)
    return f"{server.url} as {server.username}, with {len(names & {*wanted})} of {len(wanted)} lists"


def _plain(url: str, origin: str) -> str:
    """One spelling for each address, and on the host that was asked, since the password goes there."""
    path = "/".join(quote(unquote(part), safe="@") for part in urlsplit(url).path.split("/"))
    return urlsplit(origin)._replace(path=path, query="", fragment="").geturl()


def _folder(url: str) -> str:
    return _plain(url, url).rstrip("/") + "/"
