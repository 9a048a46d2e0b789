"""A model server on loopback: Anthropic's Messages API and OpenAI's Responses API, streamed, with quota headers."""

import json
import os
import shutil
import time
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from tests.support.loopback import Loopback, Quiet
from tests.support.programs import agent_cli, program

KEY = "dummy-key-for-the-stand-in"


@dataclass
class Step:
    """One answer of the model: some text and, if it is to go on, a shell command or an MCP tool."""

    text: str
    shell: str | None = None
    tool: str | None = None
    arguments: dict = field(default_factory=dict)


@dataclass
class Quota:
    five_hour: float = 42
    seven_day: float = 17
    five_hour_resets: int = field(default_factory=lambda: int(time.time()) + 3600)
    seven_day_resets: int = field(default_factory=lambda: int(time.time()) + 84 * 3600)

    @property
    def spent(self):
        return self.five_hour >= 100


class ModelServer(Loopback):
    def __init__(self):
        super().__init__(Handler)
        self.script = lambda prompt: [Step("Hello.")]
        self.quota = Quota()
        self.status = 200
        self.requests = []
        self.ids = count(1)

    def environment(self, runner, home):
        """What makes a real CLI talk to this server and to nothing else. `home` is an empty folder."""
        path = os.pathsep.join((str(Path(agent_cli(runner)).parent), str(Path(program("node")).parent), os.defpath))
        return {"PATH": path, "HOME": str(home), **getattr(self, f"_{runner}")(home)}

    def _claude(self, home):
        off = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING")
        return {
            "ANTHROPIC_BASE_URL": self.url,
            "CLAUDE_CODE_OAUTH_TOKEN": KEY,  # as with a subscription, which alone gets the quota's windows
            "CLAUDE_CODE_MAX_RETRIES": "0",
            **dict.fromkeys((*off, "DISABLE_AUTOUPDATER"), "1"),
        }

    def _codex(self, home):
        (home / ".codex").mkdir(exist_ok=True)
        (home / ".codex/config.toml").write_text(f"""
            model = "stand-in"
            model_provider = "local"
            check_for_update_on_startup = false
            analytics.enabled = false
            feedback.enabled = false
            features.plugins = false
            [model_providers.local]
            name = "local"
            base_url = "{self.url}/v1"
            env_key = "STAND_IN_KEY"
            wire_api = "responses"
            request_max_retries = 0
            stream_max_retries = 0
        """)
        return {"STAND_IN_KEY": KEY}

    def _opencode(self, home):
        options = {"baseURL": f"{self.url}/v1", "apiKey": KEY}
        config = {"model": "anthropic/claude-sonnet-4-5", "provider": {"anthropic": {"options": options}}}
        (home / "opencode.json").write_text(json.dumps(config))
        off = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS", "SHARE")
        return {
            "OPENCODE_CONFIG": str(home / "opencode.json"),
            "npm_config_registry": self.url,  # it looks for a plugin package as it starts
            **{f"OPENCODE_DISABLE_{name}": "1" for name in off},
        }

    def hire(self, fleetlog, name, runner):
        """An agent on a real CLI, with a home folder of its own."""
        home = fleetlog.folder / f"{name}-home"
        shutil.rmtree(home, ignore_errors=True)
        home.mkdir()
        pairs = ", ".join(f"{key} = {json.dumps(value)}" for key, value in self.environment(runner, home).items())
        fleetlog("agent", "create", name, "--runner", runner)
        fleetlog("config", "set", f"agents.{name}.env", f"{{{pairs}}}")


def is_named(tool, name):
    """Each CLI puts the server's name before that of an MCP tool in its own way."""
    return f"_{tool.get('name', '').lower()}".endswith(f"_{name}")


class Handler(Quiet):
    def do_GET(self):
        quota = self.server.quota
        if self.path != "/api/oauth/usage":
            return self.refuse(404, "not_found_error")
        if self.headers["authorization"] != f"Bearer {KEY}" or self.headers["anthropic-beta"] != "oauth-2025-04-20":
            return self.refuse(401, "authentication_error")
        if self.server.status != 200:
            return self.refuse(self.server.status, "api_error")

        def window(used, reset):
            return {"utilization": used, "resets_at": time.strftime("%Y-%m-%dT%H:%M:%S+00:00", time.gmtime(reset))}

        five, seven = window(quota.five_hour, quota.five_hour_resets), window(quota.seven_day, quota.seven_day_resets)
        return self.answer(200, "application/json", json.dumps({"five_hour": five, "seven_day": seven}))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        route = {"/v1/messages": self.anthropic, "/v1/responses": self.openai}.get(self.path.partition("?")[0])
        if not route:
            return self.refuse(404, "not_found_error")
        self.server.requests.append(body)
        if KEY not in (self.headers["x-api-key"], self.headers.get("authorization", "").removeprefix("Bearer ")):
            return self.refuse(401, "authentication_error")
        if self.server.quota.spent:
            return self.refuse(429, "usage_limit_reached" if route == self.openai else "rate_limit_error")
        if self.server.status != 200:
            return self.refuse(self.server.status, "authentication_error" if self.server.status == 401 else "api_error")
        if not (events := route(body)):
            return self.refuse(400, "invalid_request_error")
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        return self.answer(200, "text/event-stream", stream)

    def step(self, body, results):
        steps = self.server.script(json.dumps(body, ensure_ascii=False))
        return steps[min(results, len(steps) - 1)]

    def anthropic(self, body):
        blocks = [block for turn in body["messages"] if isinstance(turn["content"], list) for block in turn["content"]]
        calls = [block["id"] for block in blocks if block["type"] == "tool_use"]
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        if calls != results or not (self.headers["anthropic-version"] and body.get("max_tokens") and body["stream"]):
            return None
        step, number = self.step(body, len(results)), next(self.server.ids)
        usage = {"input_tokens": 1000, "cache_read_input_tokens": 200, "output_tokens": 1}
        message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": body["model"]}
        halves = step.text[: len(step.text) // 2], step.text[len(step.text) // 2 :]
        content = [({"type": "text", "text": ""}, [{"type": "text_delta", "text": half} for half in halves])]
        if step.shell or step.tool:
            name = next(tool["name"] for tool in body["tools"] if is_named(tool, step.tool or "bash"))
            arguments = json.dumps(step.arguments if step.tool else {"command": step.shell, "description": "A step"})
            call = {"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}
            content.append((call, [{"type": "input_json_delta", "partial_json": arguments}]))
        events = [{"type": "message_start", "message": {**message, "content": [], "usage": usage}}]
        for index, (block, deltas) in enumerate(content):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
            events.append({"type": "content_block_stop", "index": index})
        stop = {"stop_reason": "tool_use" if step.shell or step.tool else "end_turn"}
        return [
            *events,
            {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 50}},
            {"type": "message_stop"},
        ]

    def openai(self, body):
        calls = [item["call_id"] for item in body["input"] if item.get("type") == "function_call"]
        results = [item["call_id"] for item in body["input"] if item.get("type") == "function_call_output"]
        if calls != results or not (body.get("model") and body["stream"]):
            return None
        step, number = self.step(body, len(results)), next(self.server.ids)
        text = [{"type": "output_text", "text": step.text}]
        items = [{"type": "message", "id": f"msg_{number}", "role": "assistant", "content": text}]
        if step.shell or step.tool:
            offered = [
                {"name": tool["name"], **({"namespace": group["name"]} if "tools" in group else {})}
                for group in body["tools"]
                for tool in group.get("tools", [group])
                if is_named(tool, step.tool or "exec_command")
            ]
            arguments = json.dumps(step.arguments if step.tool else {"cmd": step.shell})
            items.append({"type": "function_call", "call_id": f"call_{number}", **offered[0], "arguments": arguments})
        usage = {"input_tokens": 1200, "input_tokens_details": {"cached_tokens": 200}, "output_tokens": 50}
        return [
            {"type": "response.created", "response": {"id": f"resp_{number}"}},
            *({"type": "response.output_item.done", "item": item} for item in items),
            {
                "type": "response.completed",
                "response": {"id": f"resp_{number}", "usage": usage | {"total_tokens": 1250}},
            },
        ]

    def refuse(self, status, kind):
        error = {"type": kind, "message": f"stand-in {kind}", "resets_at": self.server.quota.five_hour_resets}
        self.answer(status, "application/json", json.dumps({"type": "error", "error": error}))

    def answer(self, status, content_type, body):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", len(body.encode()))
        for name, value in self.quota_headers() if status in (200, 429) else ():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def quota_headers(self):
        quota, unified = self.server.quota, "anthropic-ratelimit-unified"
        yield f"{unified}-status", "rejected" if quota.spent else "allowed"
        yield f"{unified}-reset", quota.five_hour_resets
        yield f"{unified}-representative-claim", "five_hour"
        for short, place, minutes, used, reset in (
            ("5h", "secondary", 300, quota.five_hour, quota.five_hour_resets),
            ("7d", "primary", 10_080, quota.seven_day, quota.seven_day_resets),
        ):
            yield f"{unified}-{short}-utilization", used / 100
            yield f"{unified}-{short}-reset", reset
            yield f"{unified}-{short}-status", "rejected" if used >= 100 else "allowed"
            yield f"x-codex-{place}-used-percent", used
            yield f"x-codex-{place}-window-minutes", minutes
            yield f"x-codex-{place}-reset-at", reset
