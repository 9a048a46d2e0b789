from tests.support.servers.model_server import KEY, Step


def test_claude_code_and_codex_each_take_a_message_through_the_fleet(fleetlog, models):
    for runner in ("claude", "codex"):
        models.create_agent(fleetlog, f"on-{runner}", runner)
    fleetlog("up", "--detach")
    for runner, word, used in (("claude", "aardvark", 31), ("codex", "basilisk", 64)):
        agent, models.quota.five_hour = f"on-{runner}", used
        models.script = lambda _, word=word: [Step("On it.", f"echo {word} > note.txt"), Step(f"I noted the {word}.")]

        assert fleetlog("chat", agent, "Write a note.").stdout == f"I noted the {word}.\n"
        assert (fleetlog.root / "work" / agent / "note.txt").read_text() == f"{word}\n"
        assert [(hit["agent"], hit["role"]) for hit in fleetlog.json("memory", "search", word)] == [
            (agent, "assistant")
        ]
        [run] = fleetlog.json("runs", "--agent", agent)
        receipt = fleetlog("replay", run["id"]).stdout
        for shown in ("Team handbook", "Write a note.", f"echo {word} > note.txt", f"is at {used}%", "2,400 tokens in"):
            assert shown in receipt
        windows = fleetlog.json("budget", "status", "--backend", runner)["windows"]
        assert {window["key"]: window["utilization"] for window in windows} == {"five_hour": used, "seven_day": 17}
    assert KEY not in fleetlog("log", "--format", "json").stdout
