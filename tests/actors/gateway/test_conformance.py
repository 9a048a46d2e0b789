"""The scenarios of MCP's own suite that expect no fixture tool."""

import re
import subprocess
from http.client import HTTPConnection

import pytest

from tests.support.clients import address, bearer, key
from tests.support.programs import agent_cli, program
from tests.support.servers.loopback import LoopbackServer, QuietHandler

pytestmark = pytest.mark.xdist_group("gateway")

# The suite imports fs.globSync, which came with Node 22, and no server scenario calls it.
FOR_OLDER_NODE = """
export async function load(url, context, next) {
  const loaded = await next(url, context);
  if (!url.includes("/conformance/dist/")) return loaded;
  return {...loaded, source: String(loaded.source).replace(/\\bglobSync as /, "readdirSync as ")};
}
"""


class AddsTheKey(QuietHandler):
    """The suite cannot send a credential. All else goes through as it came, Host and Origin too.

    The gateway keeps no sessions, and without a session's id the suite would skip its checks of concurrent requests.
    """

    def do_POST(self):
        upstream = HTTPConnection(address(self.server.fleet).removeprefix("http://"), timeout=30)
        upstream.request(self.command, self.path, self.body(), dict(self.headers) | bearer(key(self.server.fleet)))
        response = upstream.getresponse()
        headers = {name: value for name, value in response.getheaders() if name.lower() != "content-length"}
        self.reply(response.status, response.read(), headers | {"mcp-session-id": "of-the-proxy"})
        upstream.close()

    do_GET = do_DELETE = do_POST


@pytest.mark.parametrize(
    "scenario", ["server-initialize", "ping", "tools-list", "server-sse-multiple-streams", "dns-rebinding-protection"]
)
def test_conformance(fleet, tmp_path, scenario):
    (loader := tmp_path / "loader.mjs").write_text(FOR_OLDER_NODE)
    suite = [program("node"), "--no-warnings", "--experimental-loader", loader, agent_cli("conformance")]
    with LoopbackServer(AddsTheKey) as proxy:
        proxy.fleet = fleet
        arguments = ["server", "--url", f"{proxy.url}/mcp", "--scenario", scenario]
        done = subprocess.run([*suite, *arguments], cwd=tmp_path, env={}, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"Passed: ([1-9])/\1, 0 failed, 0 warnings", done.stdout), done.stdout
