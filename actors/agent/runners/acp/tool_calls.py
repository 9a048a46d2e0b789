"""An ACP agent's tool calls, in the form in which the other runners report theirs."""

import json

from fleetlog.actors.agent.runners.output_parser import Json

# The names that the other runners give to each kind of tool, and by which the screens show a call.
_TOOL_NAMES = {"execute": "bash", "search": "grep", "fetch": "webfetch"}


def tool_and_arguments(call: Json) -> tuple[str, Json]:
    """Name a call as the other runners would. An agent that gives no arguments has them in its title."""
    kind, title, given = call.get("kind", "other"), call.get("title", ""), call.get("rawInput")
    match [each for each in call.get("content") or () if each["type"] == "diff"]:
        case [{"path": path, "oldText": str(old), "newText": new}] if old:
            return "edit", {"path": path, "old": old, "new": new}
        case [{"path": path, "newText": new}]:
            return "write", {"path": path, "content": new}
    tool = str(call.get("name") or (kind == "other" and call["firstTitle"]) or _TOOL_NAMES.get(kind, kind))
    if isinstance(given, dict) and given:
        return tool, given
    places = {"path": call["locations"][0]["path"]} if call.get("locations") else {}
    return tool, {"command": title} if kind == "execute" else {**places, "title": title}


def call_output(call: Json) -> str:
    """Return a finished call's output as text. An image or the like is only named."""
    blocks = (each["content"] for each in call.get("content") or () if each["type"] == "content")
    text = "\n".join(block.get("text", f"[{block['type']}]") for block in blocks)
    return text or (json.dumps(call["rawOutput"], ensure_ascii=False) if "rawOutput" in call else "")
