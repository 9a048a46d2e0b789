from base64 import urlsafe_b64encode
from hashlib import sha256
from urllib.parse import parse_qsl, urlsplit

import apsw
import httpx2
import pytest
from mcp.client.oauth import BrowserAuth, OAuthError

from tests.support.clients import bearer, http, key, over_http
from tests.support.live import kill, pid_of
from tests.support.terminal import eventually

pytestmark = pytest.mark.xdist_group("gateway")

CALLBACK = "https://claude.ai/api/mcp/auth_callback"
VERIFIER = "v" * 50
LIST = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}


def sdk_auth(name):
    async def browse(url):
        async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
            (await browser.get(url)).raise_for_status()

    return BrowserAuth(name, open_url=browse)


def register(web, redirect=CALLBACK, **metadata):
    return web.post("/oauth/register", json={"redirect_uris": [redirect], "client_name": "by hand", **metadata})


def authorize(web, client, **changes):
    challenge = urlsafe_b64encode(sha256(VERIFIER.encode()).digest()).decode().rstrip("=")
    asked = {"client_id": client["client_id"], "redirect_uri": CALLBACK, "response_type": "code", "state": "a&b"}
    pkce = {"code_challenge": challenge, "code_challenge_method": "S256"}
    return web.get("/oauth/authorize", params=asked | pkce | changes)


def code_for(web, client):
    answer = dict(parse_qsl(urlsplit(authorize(web, client).headers["location"]).query))
    assert answer["state"] == "a&b"
    return answer["code"]


def exchange(web, client, code, **changes):
    form = {"grant_type": "authorization_code", "code": code, "code_verifier": VERIFIER, "redirect_uri": CALLBACK}
    return web.post("/oauth/token", data=form | {k: client[k] for k in ("client_id", "client_secret")} | changes)


def enrolled(web):
    client = register(web).json()
    return client, exchange(web, client, code_for(web, client)).json()["access_token"]


def status_with(web, token):
    return web.post("/mcp", json=LIST, headers=bearer(token) | {"accept": "application/json"}).status_code


@pytest.fixture
def window(fleet):
    fleet("mcp", "enroll", "--minutes", 5)
    yield
    fleet("mcp", "enroll", "--close")


def test_the_sdks_client_enrolls_only_in_a_window_and_is_cut_off_by_revoke(fleet):
    def is_turned_away(auth):
        def denials():
            return fleet.instance.output_file.read_text().count("Enrollment is closed")

        before, refusal = denials(), pytest.RaisesGroup(OAuthError, flatten_subgroups=True, allow_unwrapped=True)
        with refusal, over_http(fleet, auth=auth) as tools:
            tools("agent_status")
        return eventually(lambda: denials() > before)

    assert fleet.json("mcp", "enroll") == {"open": False, "until": None}
    assert is_turned_away(sdk_auth("early"))

    fleet("mcp", "enroll", "--minutes", 1)
    with over_http(fleet, auth=(auth := sdk_auth("on time"))) as tools:
        fleet("mcp", "enroll", "--close")
        task = tools("forge_create_task", title="From a client")["id"]
    [client] = [each for each in fleet.json("mcp", "clients") if each["name"] in ("early", "on time")]
    assert (client["name"], client["has_token"], bool(client["last_connection"])) == ("on time", True, True)
    added = fleet.events("--type", "task.added")[-1]
    assert (added["data"]["task"], added["by"]) == (task, f"client/{client['id']}")

    fleet("mcp", "clients", "limit", client["id"], "read-only")
    with over_http(fleet, auth=auth) as tools:
        assert {tool.annotations.read_only_hint for tool in tools.listed().values()} == {True}
        assert "has not given you" in tools.refused("forge_create_task", title="Another")

    fleet("mcp", "clients", "revoke", client["id"])
    assert is_turned_away(auth)  # its token fails, and then the browser is refused


def test_each_client_has_its_own_token_for_mcp_alone_and_only_digests_are_stored(fleet, stranger, window):
    (first, token), (_, other) = enrolled(stranger), enrolled(stranger)
    assert len({token, other, key(fleet)}) == 3
    assert stranger.get("/api/status", headers=bearer(token)).status_code == 403
    stored = b"".join(file.read_bytes() for file in (fleet.root / "data").rglob("*") if file.is_file())
    assert sha256(token.encode()).hexdigest().encode() in stored
    assert not any(secret.encode() in stored for secret in (token, first["client_secret"], key(fleet)))

    fleet("mcp", "clients", "revoke", first["client_id"])
    assert (status_with(stranger, token), status_with(stranger, other)) == (401, 200)

    kill(fleet, "gateway")
    pid_of(fleet, "gateway")
    with http(fleet) as web:
        assert (status_with(web, token), status_with(web, other)) == (401, 200)


def test_a_code_has_one_try_and_needs_its_verifier_client_and_redirect(stranger, window):
    client, other = register(stranger).json(), register(stranger).json()
    for wrong in ({"code_verifier": "w" * 50}, {"code_verifier": ""}, {"redirect_uri": "https://claude.ai/other"}):
        code = code_for(stranger, client)
        assert exchange(stranger, client, code, **wrong).json()["error"] == "invalid_grant"
        assert exchange(stranger, client, code).json()["error"] == "invalid_grant"
    assert exchange(stranger, other, code_for(stranger, client)).json()["error"] == "invalid_grant"
    code = code_for(stranger, client)
    assert exchange(stranger, client, code, client_secret="wrong").status_code == 401
    assert [exchange(stranger, client, code).status_code for _ in range(2)] == [200, 400]
    for wrong in ({"code_challenge_method": "plain"}, {"code_challenge": ""}, {"redirect_uri": "https://claude.ai/x"}):
        assert authorize(stranger, client, **wrong).status_code == 400


def test_a_registered_client_gets_no_code_once_the_window_has_closed(fleet, stranger, window):
    client = register(stranger).json()
    fleet("mcp", "enroll", "--close")
    assert authorize(stranger, client).status_code == 403


def test_a_look_alike_redirect_is_refused(stranger, window):
    for redirect in (
        "https://claude.ai.example.com/",
        "https://claude.ai@example.com/",
        "https://example.com\\@claude.ai/",
        "https://example.com/https://claude.ai/",
        "https://notclaude.ai/",
        "https://claude.ai:8443/",
        "http://claude.ai/",
        "http://localhost.example.com/",
        "https://claude.ai/a/%2e%2e/b",
        "https://claude.ai/\r\nset-cookie: a",
        "javascript://claude.ai/%0aalert(1)",
    ):
        assert register(stranger, redirect).json()["error"] == "invalid_redirect_uri", redirect
    assert register(stranger, "http://localhost:51234/callback").status_code == 201


@pytest.mark.parametrize("tunnel", [{"host": "fleet.example"}, {"x-forwarded-for": "203.0.113.7"}])
def test_behind_a_tunnel_discovery_names_the_public_address(stranger, tunnel):
    challenge = stranger.post("/mcp", json=LIST, headers=tunnel).headers["www-authenticate"]
    assert challenge == 'Bearer resource_metadata="https://fleet.example/.well-known/oauth-protected-resource/mcp"'
    resource = stranger.get("/.well-known/oauth-protected-resource/mcp", headers=tunnel).json()
    assert resource["resource"] == "https://fleet.example/mcp"
    server = stranger.get("/.well-known/oauth-authorization-server", headers=tunnel).json()
    assert (server["issuer"], server["token_endpoint"]) == (
        "https://fleet.example",
        "https://fleet.example/oauth/token",
    )


def test_a_denial_is_logged_with_the_callers_address_and_without_its_credential(fleet, stranger):
    stranger.post("/mcp", headers=bearer("a-guess-at-the-key") | {"x-forwarded-for": "203.0.113.99"})
    lines = fleet.instance.output_file
    line = eventually(lambda: next((each for each in lines.read_text().splitlines() if "203.0.113.99" in each), None))
    assert "wrong credential" in line
    assert "a-guess" not in lines.read_text()


def test_unreadable_state_refuses_everyone_but_the_fleets_key(fleetlog):
    fleetlog("up", "--detach", "--port", 0)
    assert all(finding["ok"] for finding in fleetlog.json("mcp", "doctor"))
    fleetlog("mcp", "enroll", "--minutes", 5)
    with http(fleetlog) as web:
        (revoked, revoked_token), (_, token) = enrolled(web), enrolled(web)
        fleetlog("mcp", "clients", "revoke", revoked["client_id"])
        database = apsw.Connection(str(fleetlog.instance.log_file))
        database.set_busy_timeout(10_000)
        database.execute("update events set data = '{' where type = 'oauth.revoked'")
        database.close()
        assert [status_with(web, each) for each in (revoked_token, token, key(fleetlog))] == [401, 401, 200]
        assert register(web).status_code == 503
    assert "clients" in fleetlog.refused("mcp", "doctor")


def test_doctor_names_what_would_stop_a_client(fleetlog):
    fleetlog("agent", "create", "ada")
    fleetlog("config", "set", "agents.ada.tools", '["budget_staus"]')
    fleetlog(
        "config", "set", "oauth.redirect_allowlist", '["https://claude.ai/*", "http://localhost:*/cb", "a.example"]'
    )
    findings = fleetlog.json("mcp", "doctor", exit=1)
    assert [each["text"][:11] for each in findings if each["check"] == "redirects" and not each["ok"]] == [
        "'a.example'"
    ]
    failed = {finding["check"]: finding["text"] for finding in findings if not finding["ok"]}
    assert ("fleetlog up" in failed["gateway"], "budget_status" in failed["agents.ada.tools"]) == (True, True)
