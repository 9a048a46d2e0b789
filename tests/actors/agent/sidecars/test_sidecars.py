"""Sidecars, their secrets, and the broker."""

import json
import os
from pathlib import Path

import psutil
import pytest

from fleetlog.actors.agent.broker.verbs import read_verbs
from fleetlog.actors.agent.runners.protocol import CancelToken
from fleetlog.actors.agent.runners.registry import RUNNERS
from fleetlog.actors.agent.sidecars.pool import SidecarPool
from fleetlog.actors.host.processes import end_trees, is_alive, is_sidecar
from fleetlog.actors.host.sandbox.containers import ContainerEngine
from fleetlog.actors.instance.assets.layers import ConfigLayer
from fleetlog.actors.instance.assets.sidecars import read_sidecars
from fleetlog.actors.instance.folder import Instance
from fleetlog.events.errors import Refused
from fleetlog.events.log.masking import SecretMasker
from fleetlog.events.log.protocol import EventFilter, read_string, scan
from fleetlog.events.settings import Settings
from tests.support.podman import IMAGE, fetching
from tests.support.programs import program
from tests.support.running import prepared_request, run

pytestmark = pytest.mark.xdist_group("sandbox")

WEB = f"""
lifecycle: session
image: {IMAGE}
entrypoint: [sh, -c]
command:
  - (cat /code/page; echo $LEVEL ${{#PASSWORD}}) > /tmp/index.html; touch /code/written; exec httpd -f -p 8080 -h /tmp
env:
  PASSWORD: ${{secret:vault:db/password}}
  LEVEL: 1.10
interface:
  kind: port
  port: 8080
  aliases: [api.example.test]
mounts: [workspace:/code:ro]
resources:
  memory: 64m
"""
SHARED = """
lifecycle: shared
process: [sh, -c, 'exec socat TCP-LISTEN:$PORT,bind=127.0.0.1,fork PIPE']
interface: {kind: port}
"""


def history(tmp_path):
    with Instance(tmp_path / "fleet").open_log(SecretMasker()) as log:
        events = [record.event for record in scan(log, EventFilter(streams=["sidecars"]))]
        return [read_string(log, event.reason) if event.type == "sidecar.stopped" else event.type for event in events]


def alive(tmp_path):
    near = (each for each in psutil.process_iter(["cwd"]) if Path(each.info["cwd"] or "/").is_relative_to(tmp_path))
    return [each for each in near if is_sidecar(each) and is_alive(each)]


def port_given(tmp_path):
    return run("command", tmp_path, command=("sh", "-c", "echo $SWARMFORGE_TONG_MY_DB_PORT"))[0].reply


def test_a_container_gets_its_secret_by_no_argument_and_no_configuration(bwrap, containers, define, tmp_path, work):
    secret = f"it's-{os.urandom(8).hex()}"
    define("user/.swarmforge/secret-providers.yaml", f"providers:\n  vault: [cat, '{tmp_path}/{{ref}}']\n")
    define("db/password", f"{secret}\n")
    define("user/.swarmforge/tongs/web-app.yaml", WEB)
    define("work/page", "From the workspace: ")
    host, port = "$SWARMFORGE_TONG_WEB_APP_HOST", "$SWARMFORGE_TONG_WEB_APP_PORT"
    script = f"for host in {host} api.example.test; do {fetching(f'$host:{port}')} | tail -n 1; done; echo {port}"
    changes = {"own": {"sandbox": "bwrap", "network": False}, "settings": Settings(containers=containers)}
    engine = ContainerEngine(containers.engine)

    with prepared_request(
        "command", tmp_path, print, CancelToken(), command=("sh", "-c", script), **changes
    ) as request:
        result = RUNNERS["command"].run(request, print, CancelToken())
        inspected = engine.call("inspect", *engine.call("ps", "-q").split())
        lines = " ".join(word for each in psutil.process_iter(["cmdline"]) for word in each.info["cmdline"] or ())
    assert result.reply.split("\n") == [f"From the workspace: 1.10 {len(secret)}"] * 2 + ["8080"], result
    # For a user who is not root, Podman records a limit only where the machine delegates its cgroups.
    assert {"--env=LEVEL=1.10", "--memory=64m"} <= set(json.loads(inspected)[0]["Config"]["CreateCommand"])
    assert secret[5:] not in inspected + lines + repr(request.env)
    assert ((work / "written").exists(), engine.call("ps", "-aq"), alive(tmp_path)) == (False, "", [])
    assert history(tmp_path) == ["sidecar.starting", "sidecar.ready", "Its run ended."]


def test_a_volume_is_shared_once_its_health_check_passes(bwrap, containers, define, tmp_path):
    volume = "interface: {kind: volume, volume: cache, mountpoint: /cache}"
    ready = "readiness: {mode: healthcheck, command: [test, -s, /cache/filled], timeout: 60}"
    command = "command: [sh, -c, 'sleep 1; echo warm > /cache/filled; sleep 600']"
    define("user/.swarmforge/tongs/cache.yml", f"lifecycle: session\nimage: {IMAGE}\n{command}\n{volume}\n{ready}\n")
    changes = {"own": {"sandbox": "bwrap"}, "settings": Settings(containers=containers)}
    assert run("command", tmp_path, command=("cat", "/cache/filled"), **changes)[0].reply == "warm"


def test_a_shared_one_is_reused_until_its_definition_changes_or_it_dies(define, tmp_path):
    program("socat")
    file = define("user/.swarmforge/tongs/my-db.yaml", SHARED)
    first = port_given(tmp_path)
    file.write_bytes(f"\ufeff# A comment\n{SHARED}".replace("\n", "\r\n").replace("shared", "Shared").encode())
    assert (port_given(tmp_path), first.isdecimal()) == (first, True)
    file.write_text(f"{SHARED}env: {{A: b}}\n")
    port_given(tmp_path)
    end_trees(lambda: alive(tmp_path))
    port_given(tmp_path)
    with (instance := Instance(tmp_path / "fleet")).open_log(SecretMasker()) as log:
        assert SidecarPool(instance, log, ContainerEngine(), "test").sweep(lambda _: True, "Enough.") == ["my-db"]
    assert history(tmp_path)[2::3] == ["Its definition changed.", "It was no longer running.", "Enough."]
    assert alive(tmp_path) == []


@pytest.mark.parametrize(
    ("definition", "words"),
    [
        ("process: [sleep, 600]\nreadiness: {timeout: 300ms}", "was not ready within"),
        ("process: [sh, -c, 'echo no licence; exit 1']", "ended before it was ready.*It said: no licence"),
        ("process: [sleep, 600]\nenv: {A: '${secret:absent:a}'}", "no secret provider 'absent'"),
    ],
)
def test_a_sidecar_that_is_not_ready_or_lacks_its_secret_fails_the_run(define, tmp_path, work, definition, words):
    define("user/.swarmforge/tongs/bad.yaml", f"lifecycle: session\ninterface: {{kind: port}}\n{definition}\n")
    with pytest.raises(Refused, match=words):
        run("command", tmp_path, command=("touch", "ran"))
    assert ((work / "ran").exists(), alive(tmp_path)) == (False, [])


def test_a_shared_one_starts_with_the_secret_of_the_moment_and_what_it_prints_is_masked(define, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    define("user/.swarmforge/secret-providers.yaml", "providers: {own: [cat, '~/{ref}']}")
    text = "lifecycle: shared\ninterface: {kind: port}\nenv: {KEY: '${secret:own:key}'}\n"
    define("user/.swarmforge/tongs/loud.yaml", text + """process: [sh, -c, 'echo ${#KEY} "$KEY"']""")
    for secret in ("the-first-line\nthe-second-line", "the-one-that-replaces-it"):
        define("key", secret)
        with pytest.raises(Refused, match=rf"It said: {len(secret)} \[secret\]$") as refusal:
            port_given(tmp_path)
        assert history(tmp_path)[-1] == str(refusal.value)


def test_a_wrong_definition_lists_all_its_errors_with_file_and_field(define, tmp_path):
    text = "lifecycle: shared\ninterface: {kind: mcp, port: many}\nmounts: [workspace, '/etc:/host']\n"
    text += "readiness: {mode: ping}\nlater: field\n"
    file = define("user/.swarmforge/tongs/bad.yaml", text)
    for name in ("one", "two"):
        define(f"user/.swarmforge/tongs/{name}.yaml", f"{SHARED}aliases: [same]\n")
    define("user/.swarmforge/tongs/bomb.yaml", "a: &a [x, x]\nb: [*a, *a]\n")
    define("user/.swarmforge/tongs/off.yaml", "nonsense")
    define("fleet/.swarmforge/tongs/off.yaml", "disable: true")
    _, (wrong, bomb, clash) = read_sidecars(
        [ConfigLayer.at("user", tmp_path / "user"), ConfigLayer.at("instance", tmp_path / "fleet")]
    )
    fields = [part.split()[0] for part in wrong.split(f"{file}: ")[1:]]
    assert sorted(fields) == ["image", "interface.name", "interface.port", "mounts", "mounts", "readiness.mode"]
    assert ("has an alias" in bomb, "clash on same" in clash) == (True, True)


def test_the_brokers_file_is_its_whole_allow_list(define):
    verb = "{name: x, image: b, mounts: [docker-socket], params: [{name: p, type: string}]}"
    text = f"allowed_images: [a]\ncommands: [{verb}]\n"
    with pytest.raises(Refused) as refusal:
        read_verbs(define("broker.yaml", text))
    assert all(f"commands.1.{field} " in str(refusal.value) for field in ("image", "mounts", "params.1.type"))
