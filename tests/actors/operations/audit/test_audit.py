import json

import duckdb
import pytest

from fleetlog.events.log.export import verify_export
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.events.text import Attachment
from tests.support.given import message
from tests.support.live import ask, closing, send, wait_for

SECRET = 'xyzzyplugh/"quuxcorge"'


def traces(fleetlog, *words):
    files = (file for file in fleetlog.instance.data.rglob("*") if file.is_file())
    return {file.name for file in files if any(word.encode() in file.read_bytes() for word in words)}


def test_after_redacting_on_a_running_fleet_no_byte_of_data_has_the_text_or_its_words(fleetlog):
    fleetlog("agent", "create", "ada", "--command", "tail -n 1")
    fleetlog("up", "--detach")
    ask(fleetlog, "ada", "An innocent one.")
    text = "My password is xyzzyplugh. " + "And so on. " * 900 + "It is quuxcorge."
    assert ask(fleetlog, "ada", text) == text
    ask(fleetlog, "ada", f"You said: {text}")
    [seq, *_] = sorted(hit["seq"] for hit in fleetlog.json("memory", "search", "xyzzyplugh"))
    fleetlog.script_agent("bo", "import time; time.sleep(99)")
    wait_for(fleetlog, "run.started", trigger=(slow := send(fleetlog, "bo", text)))
    assert "could write it again" in fleetlog("audit", "redact", seq, "--yes", exit=1).stderr
    fleetlog("stop", "bo"), closing(fleetlog, slow)
    with fleetlog.instance.output_file.open("a") as lines:
        lines.write(f"{text}\n")
    assert "--yes" in fleetlog("audit", "redact", seq, exit=1).stderr
    assert len(fleetlog.json("memory", "search", "xyzzyplugh")) == 5
    head = fleetlog("audit", "head").stdout.strip()

    assert "backups" in fleetlog("audit", "redact", seq, "--yes").stdout

    assert fleetlog.json("audit", "verify", "--head", head)["erased_texts"] == 2
    assert [hit["text"] for hit in fleetlog.json("memory", "search", "innocent OR xyzzyplugh")] == [
        "An innocent one."
    ] * 2
    assert ask(fleetlog, "ada", "Still there?") == "Still there?"
    assert "[erased]" in fleetlog.json("replay")["prompt"]["user"]
    assert traces(fleetlog, "xyzzyplugh", "quuxcorge") == set()
    assert "log.db" in traces(fleetlog, "An innocent one.")


def test_every_copy_of_a_secret_is_found_and_a_note_that_still_has_it_is_named(fleetlog):
    fleetlog("agent", "create", "ada")
    for text in (
        f"It is {SECRET}.",
        json.dumps({"key": SECRET}),
        "https://a.example/xyzzyplugh%2F%22quuxcorge%22",
        "Kept.",
    ):
        send(fleetlog, "ada", text)
    fleetlog("task", "add", "Rotate it", "--notes", SECRET)
    (note := fleetlog.root / "vault/Agents/ada/memory.md").write_text(f"Tea at four.\nKey: {SECRET}\n")
    assert len(fleetlog.json("vault", "search", "xyzzyplugh")) == 1

    assert (
        "vault/Agents/ada/memory.md" in fleetlog("audit", "redact", "--secret", "--yes", stdin=f"{SECRET}\r\n").stderr
    )

    assert [found["content"] for found in fleetlog.json("vault", "search", "tea")] == ["Tea at four.\nKey: [secret]\n"]
    assert [event["data"]["text"] for event in fleetlog.events("--type", "message.received")] == ["[erased]"] * 3 + [
        "Kept."
    ]
    assert (traces(fleetlog, "xyzzyplugh"), SECRET in note.read_text()) == (set(), True)
    assert fleetlog.json("audit", "verify")["ok"]
    assert (fleetlog.json("task", "show", 1)["status"], len(fleetlog.events("--type", "message.failed"))) == (
        "parked",
        3,
    )
    assert "was erased" in fleetlog.refused(
        "vault", "revert", fleetlog.json("vault", "history", "Agents/ada/memory.md")[-1]["seq"]
    )

    fleetlog("backup", "a.zip"), fleetlog("restore", "a.zip", "--dir", "copy")
    assert fleetlog.json("--root", "copy", "vault", "search", "xyzzyplugh") == []
    assert "no export" in fleetlog.refused("audit", "export", "--out", "a.zip")

    fleetlog("task", "add", "Tagged", "--tag", "GECKO-pass-123456")
    fleetlog.instance.settings_file.write_text("broken = [")
    assert "cannot be erased" in fleetlog("audit", "redact", "--secret", "--yes", stdin="GECKO-pass-123456").stderr
    fleetlog("backup", "a.zip")
    fleetlog.instance.settings_file.write_text("")
    assert "8 characters" in fleetlog.refused("audit", "redact", "--secret", "--yes", stdin="the")
    assert "no text" in fleetlog.refused("audit", "redact", 1, "--yes")


@pytest.mark.xdist_group("history")
def test_an_export_verifies_by_itself_and_names_the_first_fault(history, tmp_path):
    with history.caller() as caller:
        caller.log.append(
            AppendRequest([message("A file\u2028", "bo", attachments=(Attachment.of("a", b"\xff\0"),))], "operator")
        )
    history("audit", "export", "--out", file := tmp_path / "log.jsonl")
    head = history.json("audit", "head")
    assert (
        history.json("--root", tmp_path / "none", "audit", "verify", file, "--head", head["head"])["events"]
        == head["seq"]
    )

    lines = file.read_bytes().split(b"\n")[:-1]
    told = next(number for number, line in enumerate(lines) if b"wombat" in line)
    faults = {
        4: [*lines[:3], *lines[4:]],
        3: [*lines[:2], lines[3], lines[2], *lines[4:]],
        2: [lines[0], lines[1].replace(b'"by":"', b'"by":"x'), *lines[2:]],
        told + 1: [line.replace(b"wombat", b"numbat") for line in lines],
        len(lines): lines[:-1],
        len(lines) - 1: [*lines[:-2], lines[-2][:50]],
        1: [],
    }
    assert [verify_export(each, None).fault_seq for each in faults.values()] == list(faults)
    assert verify_export([b"\xef\xbb\xbf" + lines[0], b"", *(line + b"\r\n" for line in lines[1:])], None).fault is None


@pytest.mark.xdist_group("history")
def test_a_parquet_export_has_a_row_for_each_event(history, tmp_path):
    history("audit", "export", "--out", parquet := tmp_path / "log.parquet")
    found = duckdb.execute(
        "select count(*), count(*) filter (data ->> 'text' = 'wombat') from read_parquet(?)", [str(parquet)]
    )
    assert found.fetchall() == [(history.json("audit", "head")["seq"], 2)]


@pytest.mark.xdist_group("history")
def test_an_export_never_overwrites_the_log(history):
    assert "own files" in history.refused("audit", "export", "--out", history.instance.log_file)
