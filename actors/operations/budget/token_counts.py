"""The tokens of one request to a model, and how each agent CLI writes them."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple, replace

MOST_TOKENS = 10**7  # of one request, which is more than any window holds


class RequestTokens(Struct, frozen=True, kw_only=True):
    """The tokens of one request."""

    input: int  # those read from or written to a cache included
    output: int = 0
    cached: int = 0
    written: int = 0  # to a cache
    written_1h: int = 0  # of those, for an hour
    searches: int = 0  # of the web, by the provider

    def plus(self, other: "RequestTokens", times: int = 1) -> "RequestTokens":
        counts = zip(self.__struct_fields__, astuple(self), astuple(other), strict=True)
        return RequestTokens(**{name: own + times * added for name, own, added in counts})


def whole_number(value: object) -> int:
    """Return a count from a server's JSON, or 0 for whatever is none."""
    return int(min(value, 10**13)) if isinstance(value, int | float) and value > 0 else 0


def gemini_tokens(given: Mapping[str, object]) -> RequestTokens:
    """Read the tokens of a message in Gemini CLI's session."""
    read, written, thoughts, cached = (
        whole_number(given.get(each)) for each in ("input", "output", "thoughts", "cached")
    )
    return RequestTokens(input=read, output=written + thoughts, cached=cached)


def bounded(tokens: RequestTokens) -> RequestTokens:
    """Clamp the counts to what is possible. Cache counts that exceed the input are dropped."""
    if not 0 <= min(counts := astuple(tokens)) <= max(counts) <= MOST_TOKENS:
        named = zip(tokens.__struct_fields__, counts, strict=True)
        tokens = RequestTokens(**{name: min(max(count, 0), MOST_TOKENS) for name, count in named})
    if tokens.cached + tokens.written > tokens.input:
        tokens = replace(tokens, cached=0, written=0)
    return replace(tokens, written_1h=min(tokens.written_1h, tokens.written), searches=min(tokens.searches, 1000))


def claude_tokens(usage: Mapping[str, Any]) -> RequestTokens:
    """Read the usage of one of Claude Code's messages."""
    cached = whole_number(usage.get("cache_read_input_tokens"))
    written = whole_number(usage.get("cache_creation_input_tokens"))
    return RequestTokens(
        input=whole_number(usage.get("input_tokens")) + cached + written,
        output=whole_number(usage.get("output_tokens")),
        cached=cached,
        written=written,
        written_1h=whole_number(_table(usage, "cache_creation").get("ephemeral_1h_input_tokens")),
        searches=whole_number(_table(usage, "server_tool_use").get("web_search_requests")),
    )


def claude_total(usage: Mapping[str, Any]) -> RequestTokens:
    """Read Claude Code's own total for one model."""
    cached = whole_number(usage.get("cacheReadInputTokens"))
    written = whole_number(usage.get("cacheCreationInputTokens"))
    return RequestTokens(
        input=whole_number(usage.get("inputTokens")) + cached + written,
        output=whole_number(usage.get("outputTokens")),
        cached=cached,
        written=written,
        written_1h=whole_number(usage.get("cacheCreationEphemeral1hInputTokens")),
        searches=whole_number(usage.get("webSearchRequests")),
    )


def codex_tokens(usage: Mapping[str, Any]) -> RequestTokens:
    """Read a usage in one of Codex's session files."""
    return RequestTokens(
        input=whole_number(usage.get("input_tokens")),
        output=whole_number(usage.get("output_tokens")),
        cached=whole_number(usage.get("cached_input_tokens")),
        written=whole_number(usage.get("cache_write_input_tokens")),
    )


def opencode_tokens(step: Mapping[str, Any]) -> RequestTokens:
    """Read the tokens of one of OpenCode's steps or messages."""
    tokens = _table(step, "tokens")
    cache = _table(tokens, "cache")
    cached, written = whole_number(cache.get("read")), whole_number(cache.get("write"))
    return RequestTokens(
        input=whole_number(tokens.get("input")) + cached + written,
        output=whole_number(tokens.get("output")) + whole_number(tokens.get("reasoning")),
        cached=cached,
        written=written,
    )


def _table(outer: Mapping[str, Any], key: str) -> Mapping[str, Any]:
    return found if isinstance(found := outer.get(key), dict) else {}
