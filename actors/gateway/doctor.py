"""`mcp doctor`: checks each step that a client takes to reach the gateway, and says where it would fail."""

from collections.abc import Iterator

import httpx2
from msgspec import Struct

from fleetlog.actors.gateway.tools.catalogue import must_name_tools
from fleetlog.actors.host.http_clients import http_client
from fleetlog.actors.instance.run_tokens import gateway_url
from fleetlog.actors.instance.seed import API_KEY
from fleetlog.actors.operations.access.clients import OAuthClientsUnreadable, enrollment, list_clients
from fleetlog.actors.operations.caller import Caller
from fleetlog.events.errors import Refused
from fleetlog.events.rules.access.clients import is_redirect_allowed, matches_allowlist

_CLAUDE_CALLBACK = "https://claude.ai/api/mcp/auth_callback"


class McpDoctorFinding(Struct, frozen=True):
    """The result of one check of `mcp doctor`."""

    check: str
    ok: bool
    text: str


def check_mcp_access(caller: Caller) -> Iterator[McpDoctorFinding]:
    """Check the key, the gateway, its public address, the redirects, the agents' tools and the clients."""
    settings = caller.settings
    if caller.recorder.secret(API_KEY):
        yield McpDoctorFinding("key", True, f"{API_KEY} is set.")
    else:
        yield McpDoctorFinding("key", False, f"{API_KEY} is not set. `fleetlog init` makes one.")
    if local_url := caller.instance.is_running() and gateway_url(caller.instance):
        yield _probe("gateway", local_url)
    else:
        yield McpDoctorFinding("gateway", False, "The fleet is down. Start it with `fleetlog up`.")
    if not (public_url := settings.http.public_base):
        yield McpDoctorFinding("public address", True, "None is set. claude.ai needs one, in http.public_url.")
    elif local_url:
        yield _probe("public address", public_url)
    verb = "is" if is_redirect_allowed(_CLAUDE_CALLBACK, settings.oauth) else "is not"
    yield McpDoctorFinding("redirects", True, f"claude.ai's callback {verb} on oauth.redirect_allowlist.")
    for entry in settings.oauth.redirect_allowlist:
        if not matches_allowlist(entry.replace(":*", ":1").removesuffix("*"), [entry]):
            yield McpDoctorFinding(
                "redirects", False, f"{entry[:80]!r} allows nothing. Write one as https://claude.ai/*."
            )
    for name, agent_settings in settings.agents.items():
        try:
            must_name_tools(agent_settings.tools)
        except Refused as typo:
            yield McpDoctorFinding(f"agents.{name}.tools", False, str(typo))
    try:
        clients = list_clients(caller)
        until = enrollment(caller)
    except OAuthClientsUnreadable as damage:
        yield McpDoctorFinding("clients", False, f"{damage} Until then, only the fleet's key and runs get in.")
        return
    with_token = sum(client.has_token for client in clients)
    yield McpDoctorFinding("clients", True, f"{len(clients)} registered, {with_token} with a token.")
    closed = "Closed. A new client needs `fleetlog mcp enroll --minutes 5` first."
    yield McpDoctorFinding(
        "enrollment", True, f"Open until {until.astimezone(caller.zone):%H:%M:%S}." if until else closed
    )


def _probe(check: str, base: str) -> McpDoctorFinding:
    """Check that an address answers as this gateway. No credential is sent, so a wrong address learns none."""
    try:
        http = http_client(base, direct=check == "gateway")
    except Refused as refusal:
        return McpDoctorFinding(check, False, str(refusal))
    try:
        challenge = http.post(f"{base}/mcp", json={})
        if challenge.status_code != 401 or "resource_metadata" not in challenge.headers.get("www-authenticate", ""):
            return McpDoctorFinding(
                check, False, f"{base}/mcp answers {challenge.status_code}, not with Fleetlog's 401. Check the tunnel."
            )
        found = http.get(f"{base}/.well-known/oauth-protected-resource/mcp").json()["resource"]
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError) as error:
        return McpDoctorFinding(
            check, False, f"{base} does not answer as Fleetlog ({type(error).__name__}). Check the tunnel and the port."
        )
    finally:
        http.close()
    if found != f"{base}/mcp":
        return McpDoctorFinding(
            check, False, f"{base}/mcp calls itself {found}. Have the tunnel pass on the Host or X-Forwarded-For."
        )
    return McpDoctorFinding(check, True, f"{base}/mcp asks for a credential, and says where to get one.")
