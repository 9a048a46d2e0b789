"""Sample output of each agent CLI, made up, with the fields that Fleetlog reads.

Each run that succeeds says something, calls one tool, and ends with `REPLY`.
"""

import json

REPLY = "The shelf is stocked."
_RESET = 4_000_000_000  # in seconds since 1970


def printed(lines):
    return "".join(f"{json.dumps(line, ensure_ascii=False)}\n" for line in lines).encode(errors="backslashreplace")


def _claude_event(kind, **fields):
    return {"type": "stream_event", "parent_tool_use_id": None, "event": {"type": kind, **fields}}


def _claude_request(request, text, *calls):
    """Return the lines of one request to the model: its streamed events, then the whole message."""
    usage = {"input_tokens": 100, "cache_read_input_tokens": 40, "cache_creation_input_tokens": 10, "output_tokens": 1}
    content = [{"type": "text", "text": text}, *calls]
    return [
        _claude_event("message_start", message={"id": request, "usage": usage}),
        _claude_event("content_block_delta", delta={"type": "text_delta", "text": text}),
        {"type": "assistant", "message": {"id": request, "content": content, "usage": usage}},
        _claude_event("message_delta", usage={"output_tokens": 25}),
    ]


def _claude_limits(status, utilization):
    windows = {
        "five_hour": {"utilization": utilization, "resetsAt": _RESET},
        "seven_day": {"utilization": 0.25, "resetsAt": _RESET},
    }
    info = {"status": status, "resetsAt": _RESET, "unifiedWindows": windows}
    return {"type": "rate_limit_event", "rate_limit_info": info}


def _claude_result(**fields):
    totals = {"inputTokens": 200, "cacheReadInputTokens": 80, "cacheCreationInputTokens": 20, "outputTokens": 50}
    return {"type": "result", "num_turns": 2, "total_cost_usd": 0.03, "modelUsage": {"sample-model": totals}, **fields}


def _claude_failure(error, status, words):
    return [
        {"type": "assistant", "error": error, "message": {"content": [{"type": "text", "text": words}]}},
        {"type": "result", "subtype": "success", "is_error": True, "api_error_status": status, "result": words},
    ]


def _claude_turn(output, *, is_error=False):
    call = {"type": "tool_use", "id": "call-1", "name": "Bash", "input": {"command": "ls shelf"}}
    returned = {"type": "tool_result", "tool_use_id": "call-1", "content": output, "is_error": is_error}
    return [
        _CLAUDE_START,
        *_claude_request("request-1", "Looking at the café's shelf.", call),
        {"type": "user", "message": {"content": [returned]}},
        *_claude_request("request-2", REPLY),
    ]


_CLAUDE_START = {"type": "system", "subtype": "init", "model": "sample-model"}
_CLAUDE_SUCCESS = _claude_result(subtype="success", is_error=False, result=REPLY)
_CLAUDE = {
    "answer": [*_claude_turn([{"type": "text", "text": "tea"}]), _CLAUDE_SUCCESS],
    "denied tool": [*_claude_turn("Not allowed.", is_error=True), _CLAUDE_SUCCESS],
    "quota warning": [*_claude_turn("tea"), _claude_limits("allowed_warning", 0.9), _CLAUDE_SUCCESS],
    "spent quota": [_CLAUDE_START, _claude_limits("rejected", 1), *_claude_failure("rate_limit", 429, "No quota.")],
    "throttled": [_CLAUDE_START, *_claude_failure("unknown", 429, "Slow down.")],
    "refused key": [
        _CLAUDE_START,
        {"type": "system", "subtype": "api_retry", "error_status": 401},
        *_claude_failure("authentication_failed", 401, "Wrong key."),
    ],
    "money cap": [
        *_claude_turn("tea"),
        _claude_result(subtype="error_max_budget_usd", is_error=True, errors=["The cap is reached"]),
    ],
}


def codex_event(method, **params):
    return {"method": method, "params": {"threadId": "thread", **params}}


def codex_usage(total, last, total_output=60):
    def counts(tokens, output):
        return {"inputTokens": tokens - output, "cachedInputTokens": 50, "outputTokens": output}

    usage = {"total": counts(total, total_output), "last": counts(last, 60)}
    return codex_event("thread/tokenUsage/updated", tokenUsage=usage)


def _codex_failure(words, kind="other"):
    error = {"message": words, "codexErrorInfo": kind}
    ended = codex_event("turn/completed", turn={"status": "failed", "error": error})
    return [*CODEX_START, codex_event("error", error=error), ended]


def _codex_limits(used_percent):
    limits = {
        "primary": {"usedPercent": used_percent, "windowDurationMins": 300, "resetsAt": _RESET},
        "secondary": {"usedPercent": 25, "windowDurationMins": 10_080, "resetsAt": _RESET},
    }
    return {"method": "account/rateLimits/updated", "params": {"rateLimits": limits}}


# The responses to its first three calls, and the start of its turn.
CODEX_START = [
    {"id": 0, "result": {}},
    {"id": 1, "result": {"data": []}},
    {"id": 2, "result": {"thread": {"id": "thread", "cliVersion": "1"}, "model": "sample-model"}},
    codex_event("turn/started", turn={"id": "turn"}),
]
_CODEX_COMMAND = {"id": "item-1", "type": "commandExecution", "command": "ls shelf"}
_CODEX = {
    "answer": [
        *CODEX_START,
        codex_event("item/completed", item={"id": "item-0", "type": "agentMessage", "text": "Looking at the café."}),
        codex_event("item/started", item=_CODEX_COMMAND | {"status": "inProgress"}),
        codex_event("item/completed", item=_CODEX_COMMAND | {"status": "completed", "aggregatedOutput": "tea\n"}),
        codex_event("item/agentMessage/delta", delta=REPLY),
        codex_event("item/completed", item={"id": "item-2", "type": "agentMessage", "text": REPLY}),
        codex_usage(460, 460),
        _codex_limits(40),
        codex_event("turn/completed", turn={"status": "completed"}),
    ],
    "refused key": _codex_failure("The server answered with status 401."),
    "spent quota": [_codex_limits(100), *_codex_failure("This account is spent.", "usageLimitExceeded")],
}


def _opencode_step(text, reason, *calls):
    tokens = {"input": 120, "output": 30, "reasoning": 5, "cache": {"read": 50, "write": 15}}
    return [
        {"type": "step_start"},
        {"type": "text", "part": {"text": text}},
        *({"type": "tool_use", "part": call} for call in calls),
        {"type": "step_finish", "part": {"reason": reason, "tokens": tokens, "cost": 0.01}},
    ]


_OPENCODE_CALL = {
    "callID": "call-1",
    "tool": "bash",
    "state": {"status": "completed", "input": {"command": "ls shelf"}, "output": "tea\n"},
}
_OPENCODE = {
    "answer": [*_opencode_step("Looking at the café.", "tool-calls", _OPENCODE_CALL), *_opencode_step(REPLY, "stop")],
    "throttled": [{"type": "error", "error": {"name": "APIError", "data": {"statusCode": 429, "message": "Wait."}}}],
}

# What each CLI prints, by runner and then by how the run goes.
OUTPUT = {"claude": _CLAUDE, "codex": _CODEX, "opencode": _OPENCODE}
