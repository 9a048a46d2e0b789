"""The parsers that Fleetlog wrote, on what nobody would write. What they pass on must fit the log and its views."""

import inspect
import json
import os
from contextlib import closing
from copy import deepcopy
from datetime import UTC
from itertools import count

import pytest
from hypothesis import HealthCheck, Phase, example, given, settings
from hypothesis import strategies as st

from fleetlog.actors.agent.control_words import signals_in
from fleetlog.actors.agent.runners.claude.output import ClaudeOutputParser
from fleetlog.actors.agent.runners.codex.output import CodexOutputParser
from fleetlog.actors.agent.runners.opencode.output import OpenCodeOutputParser
from fleetlog.actors.agent.runners.protocol import CancelToken
from fleetlog.actors.connectors.telegram.api import BotClient
from fleetlog.actors.connectors.telegram.login import ClaudeLoginFlow
from fleetlog.actors.connectors.telegram.update_handler import TelegramUpdateHandler
from fleetlog.actors.connectors.telegram.updates import read_updates
from fleetlog.events.errors import Refused
from fleetlog.events.live import TextDelta
from fleetlog.events.log.codec import encode
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.rules.chat.outbox import Outbox
from fleetlog.events.rules.parsing.control_words import control_words_in
from fleetlog.events.runs import RunFinished
from fleetlog.events.telegram import SHARED_BOT
from fleetlog.events.text import Text
from fleetlog.projections.phrases import SearchPhrase, highlights, parse
from fleetlog.projections.search import SearchQuery
from fleetlog.projections.store import ViewStore
from fleetlog.projections.terms import terms
from tests.stress.shapes import ANY_TEXT, altered, with_each
from tests.support.given import NOON, message
from tests.support.running import request
from tests.support.servers.bot_api import GROUP, OWNER, TOKEN, BotApi
from tests.support.transcripts import OUTPUT, printed

_EXAMPLES = int(os.environ.get("STRESS_EXAMPLES", 0))
fuzz = settings(
    max_examples=_EXAMPLES or 40,
    derandomize=not _EXAMPLES,
    database=None,
    phases=(Phase.explicit, Phase.generate),  # shrinking a whole stream takes minutes
    deadline=None,
    suppress_health_check=list(HealthCheck),
)


def joined(pieces, most=20):
    return st.lists(st.sampled_from(pieces) | st.sampled_from(pieces) | ANY_TEXT, max_size=most).map("".join)


def test_a_search_finds_exactly_the_messages_that_its_query_is_true_of(log, tmp_path):
    texts = ["red fish, blue fish", "fish red", "blue whale", "OPS-42 déployé 部署服务器", "redder and not", "…"]
    log.append(AppendRequest([message(text) for text in texts], "operator"))
    words = ["red", "fish", "blue", "wh", "ops-42", "DEPLOYE", "部署", "器"]

    def is_true(node, said):
        if isinstance(node, SearchPhrase):
            return f" {' '.join(node.terms)}{'' if node.prefix else ' '}" in said
        parts = [is_true(part, said) for part in node.parts]
        return {"and": all(parts), "or": any(parts), "not": not parts[0]}[node.operator]

    @fuzz
    @given(joined([*words, *(f" {word} " for word in words), " AND ", " OR ", " NOT ", *'()"“”„* ']))
    def check(query):
        try:
            node = parse(query)
        except Refused:
            assert len(terms(query)) > 100
            return
        meant = {seq for seq, text in enumerate(texts, 1) if node and is_true(node, f" {' '.join(terms(text))} ")}
        assert {hit.seq for hit in store.answer(SearchQuery(query, 100))} == meant
        for text in (*texts, query) if node else ():
            edges = [edge for span in highlights(node, text) for edge in span]
            assert edges == sorted(set(edges))

    with closing(ViewStore(tmp_path / "views.duckdb", log)) as store:
        store.advance()
        check()


_TIMES = ["2h", "in ", "tomorrow", "friday", "2027-02-30", "0001-01-01", "9999-12-31", "T23:59", "+99:99", "-23:59"]
_TIMES += ["1e999", "9" * 30, "٣", "²", "EST", "nan", "inf", "pm", "h", "m", ".", ":", "/", " ", " ", "1", "12"]
_REPLIES = joined(
    [
        *("TASK_DONE", "TASK_SKIP", "TASK_FAIL", "\nTASK_DONE T-1", "\nTASK_DEFER_UNTIL T-1 ", "LINEAR_SHIP"),
        *(" T-1", " t-1", " T-12", "**", "`", "```", "~~~", "> ", "- ", "    ", "\t", "\n", "\n", "\r", ":"),
    ]
)


@fuzz
@example("", f"2h{'9' * 30}")
@given(_REPLIES, joined(_TIMES, most=6))
def test_a_control_word_counts_only_at_the_start_of_a_line_that_is_not_quoted(reply, time):
    lines = reply.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    for said in signals_in(reply, "T-1", None, NOON, UTC):
        assert any(line.lstrip(" *_`").startswith(said.word) for line in lines)
    assert control_words_in("\n".join(f"> {line}" for line in lines), "T-1", "TASK_") == []
    assert control_words_in(f"{'~' * 300}\n{reply}", "T-1", "TASK_") == []
    deferred = signals_in(f"TASK_DEFER_UNTIL T-1 {time}\n{reply}", "T-1", None, NOON, UTC)[0]
    assert deferred.word == "TASK_DEFER_UNTIL"
    assert deferred.until is None or 1969 <= deferred.until.year <= 2200


def left_running(lines):
    """Return a stream of Codex's without the ends of its commands."""
    return [line for line in lines if line.get("method") != "item/completed" or "command" not in line["params"]["item"]]


@pytest.mark.parametrize("parser", [ClaudeOutputParser, CodexOutputParser, OpenCodeOutputParser])
def test_whatever_an_agent_cli_prints_its_run_can_be_recorded(parser, log, tmp_path):
    streams = list(OUTPUT[parser.backend].values())
    source, asked = inspect.getsource(parser), request(tmp_path)

    def near(documents):
        return altered(st.sampled_from(documents), lambda key: f'"{key}"' in source or key.endswith(("_hour", "_day")))

    @fuzz
    @given(near(streams), st.binary(max_size=20), st.integers(1, 5000))
    @example(with_each(streams[0], "resetsAt", 2**63 - 1), b"", 5000)
    @example(left_running(with_each(streams[0], "command", False)), b"", 5000)
    def check(lines, noise, size):
        def report(step):
            encode(step) if isinstance(step, TextDelta) else log.append(AppendRequest([step], "test"))

        transcript = parser(asked, report, CancelToken())
        if parser is CodexOutputParser:
            transcript.begin({}, None)
        stream = noise + b"\n" + printed(lines)
        for start in range(0, len(stream), size):
            transcript.feed(stream[start : start + size])
        transcript.conclude()
        usage, reply = transcript.meter.usage, Text.of(transcript.result.reply if transcript.result else "")
        finished = RunFinished(agent="ada", run="r1", outcome="ok", usage=usage, model=transcript.model, reply=reply)
        assert log.append(AppendRequest([finished], "test"))[0].event.usage == usage
        assert min(usage.tokens or 0, usage.cost_usd or 0) >= 0  # or it would lift a cap
        store.advance()

    with closing(ViewStore(tmp_path / "views.duckdb", log)) as store:
        check()


def test_whatever_telegram_sends_is_taken_or_passed_over_without_a_fault(fleetlog):
    with BotApi() as telegram:
        fleetlog.command_agent("ada", "true", thread_id=11)
        telegram.connect(fleetlog)
        telegram.getFile = lambda token, file_id: {"file_path": "documents/file0"}
        file, link = telegram.upload(b"x", file_name="a.txt"), {"type": "text_link", "offset": 0, "length": 2}
        telegram.write("Hi @ada", 11, entities=[link | {"url": "https://example.com"}], reply_to=telegram.write("Hi"))
        telegram.write(thread=11, caption="See", document=file, photo=[file], media_group_id="1")
        telegram.write("In private", chat=OWNER, date=1_700_000_000)
        telegram.write(sticker={"emoji": "x"}, sender_chat={"id": GROUP})
        telegram.write(migrate_to_chat_id=GROUP - 1)
        for data in ("stop:ada:1", "approve:A-1"):
            tap = {"id": "1", "from": {"id": OWNER}, "message": {"message_id": 1, "chat": {"id": GROUP}}, "data": data}
            telegram.deliver(callback_query=tap)
        commands = ["/why ", "/search ", "/model ", "/todo_add ", "/allow-dir ", "/bgsub ", "/plan ", "/stop", "/new"]
        arguments = joined(["@ada ", "@fleet_bot", "T-", "W-", "r", "1", "9" * 30, "²", "~", "/", " ", "join "], 4)
        typed = st.builds(str.__add__, st.sampled_from(commands), arguments)
        command = telegram.write("/help", 11)
        updates = altered(st.sampled_from(telegram.updates[TOKEN])) | typed.map(
            lambda text: {"update_id": 1, "message": command | {"text": text}}
        )
        numbers, bot = count(10_000), BotClient(SHARED_BOT, TOKEN, telegram.url)

        @fuzz
        @given(updates)
        @example(deepcopy(telegram.updates[TOKEN][1]))  # a sound message, which the random ones may all fail to be
        @example(with_each(telegram.updates[TOKEN][5], "migrate_to_chat_id", -(2**63) - 1))
        def check(raw):
            if isinstance(sent := raw.get("message"), dict) and sent.get("message_id") in range(100, 200):
                sent["message_id"] = next(numbers)  # or it would be known as a repeat
            read = read_updates([json.loads(json.dumps(raw))])
            assert len(read) == isinstance(raw.get("update_id"), int)
            if read:
                TelegramUpdateHandler(
                    caller, bot, {SHARED_BOT: bot}, Outbox(), lambda: False, follow, ClaudeLoginFlow()
                ).take(read)

        def follow(old, new):
            assert -(2**63) <= new < 2**63  # fleet.toml takes no other

        with fleetlog.caller() as caller:
            check()
    assert fleetlog.json("memory", "stats")["messages"]
