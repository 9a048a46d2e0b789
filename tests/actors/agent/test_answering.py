"""One live fleet serves all of these tests."""

import json
import subprocess

import pytest

from tests.support.live import OBEDIENT, ask, closing, is_gone, pid_of, records, said, send, wait_for
from tests.support.programs import program
from tests.support.terminal import Terminal, eventually

pytestmark = pytest.mark.xdist_group("answering")
SECRET = "tok-4f9a1c/77e2+b3d8"


@pytest.fixture(scope="module")
def fleetlog(tmp_path_factory):
    with Terminal(tmp_path_factory.mktemp("answering")) as terminal:
        terminal.init()
        with (terminal.root / ".env").open("a") as env_file:
            env_file.write(f"ADA_TOKEN={SECRET}\nBO_TOKEN=bo-alone-knows-this\n")
        terminal.script_agent("ada", OBEDIENT)
        terminal("config", "set", "agents.ada.env.TOKEN", "${ADA_TOKEN}")
        terminal("up", "--detach", env={"ANTHROPIC_API_KEY": "the-operators-own-key"})
        yield terminal


def test_chat_prints_the_reply_alone(fleetlog):
    assert fleetlog("chat", "ada", "print(6 * 7)").stdout == "42\n"
    assert fleetlog("chat", "print('default agent')").stdout == "default agent\n"


def test_chat_here_works_in_the_current_folder_and_records_its_commit(fleetlog, tmp_path):
    git = [program("git"), "-C", tmp_path, "-c", "user.name=t", "-c", "user.email=t@t.invalid"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-qm", "first", "--allow-empty"], check=True)
    assert fleetlog("chat", "ada", "print(os.getcwd())", "--here", cwd=tmp_path).stdout == f"{tmp_path}\n"
    started = wait_for(fleetlog, "run.started", workdir=str(tmp_path))
    assert started.commit == subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()


def test_the_repl_shows_text_before_the_run_ends(fleetlog, tmp_path):
    gate = tmp_path / "gate"
    repl = fleetlog.start("chat", "ada", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    wait = f"[time.sleep(0.02) for _ in iter(lambda: os.path.exists({str(gate)!r}), True)]"
    print(f"print('early', flush=True); {wait}; print('late')", file=repl.stdin, flush=True)
    assert repl.stdout.readline() == "early\n"
    gate.touch()
    assert repl.communicate("print('second')\n")[0] == "late\nsecond\n"


def test_the_receipt_holds_the_very_prompt_that_the_runner_read(fleetlog, tmp_path):
    (fleetlog.root / "vault/Agents/ada/soul.md").write_bytes("\ufeffYou like tea.\r\nAnd cake.\r\n".encode())
    (fleetlog.root / "vault/Agents/ada/daily/today.md").write_text("A daily note.")
    ask(fleetlog, "ada", "print('the earlier reply')", conversation="receipt")
    copy = tmp_path / "prompt"
    seq = send(fleetlog, "ada", f"open({str(copy)!r}, 'wb').write(prompt.encode()); print(1)", conversation="receipt")
    closing(fleetlog, seq)
    prompt = copy.read_bytes().decode()
    [started] = [event for event in fleetlog.events("--type", "run.started") if event["data"]["trigger"] == seq]
    assert prompt == "".join(started["data"]["prompt"]["system"] + started["data"]["prompt"]["user"])
    assert "\n\nYou like tea.\nAnd cake.\n" in prompt
    assert "## You\n\nthe earlier reply" in prompt
    assert "A daily note." not in prompt


def test_messages_are_answered_in_the_order_sent(fleetlog):
    seqs = [send(fleetlog, "ada", f"print({number})", conversation="order") for number in range(10)]
    closing(fleetlog, seqs[-1])
    replies = [record.event for record in records(fleetlog, "message.replied") if record.event.reply_to in seqs]
    assert [said(fleetlog, reply.text) for reply in replies] == [str(number) for number in range(10)]


def test_a_message_of_a_mebibyte_with_odd_characters_arrives_whole(fleetlog):
    code = "print(prompt.count('\\0\\u2028é'))"
    text = "\0\u2028é" * ((2**20 - 100) // 6) + "\n" + code
    assert fleetlog("chat", "ada", "-", "--conversation", "big", stdin=text).stdout == f"{(2**20 - 100) // 6}\n"


def test_a_run_gets_its_own_secret_and_no_one_elses(fleetlog, tmp_path):
    dump = tmp_path / "env"
    ask(fleetlog, "ada", f"import json; json.dump(dict(os.environ), open({str(dump)!r}, 'w')); print('done')")
    env = json.loads(dump.read_text())
    assert (env["TOKEN"], env["HOME"], env["FLEETLOG_AGENT"]) == (SECRET, str(fleetlog.home), "ada")
    assert env["ENABLE_CLAUDEAI_MCP_SERVERS"] == "false"
    assert not {"ANTHROPIC_API_KEY", "BO_TOKEN", "ADA_TOKEN", "FLEETLOG_API_KEY"} & env.keys()
    assert not [name for name in env if name.startswith("RAY_")]


def test_a_secret_split_over_two_chunks_reaches_no_screen_and_no_file(fleetlog):
    code = "t = os.environ['TOKEN']; print('it is', t[:9], end='', flush=True); time.sleep(0.3); print(t[9:])"
    assert fleetlog("chat", "ada", stdin=code).stdout == "it is [secret]\n"
    assert "?key=[secret]" in fleetlog.refused("chat", "ada", "sys.exit('http://x/?key=' + os.environ['TOKEN'])")
    assert not [file for file in fleetlog.instance.data.rglob("*") if file.is_file() and b"4f9a1c" in file.read_bytes()]


def test_a_failed_run_is_reported_and_is_no_answer(fleetlog):
    failed = fleetlog("chat", "ada", "print('half an answer'); sys.exit('out of cheese')", exit=1)
    assert failed.stdout == ""
    assert "(crash)" in failed.stderr
    assert "out of cheese" in failed.stderr


def test_stop_ends_the_run_with_all_its_processes_and_the_next_message_is_answered(fleetlog, tmp_path):
    pids = tmp_path / "pids"
    hide = "subprocess.Popen(['/bin/sleep', '600'], start_new_session=True, env={})"
    work = f"open({str(pids)!r}, 'w').write(f'{{os.getpid()}} ' + str({hide}.pid)); time.sleep(600)"
    seq = send(fleetlog, "ada", work, conversation="stop")
    eventually(lambda: pids.exists() and pids.read_text())
    fleetlog("stop", "ada")
    assert (
        ask(fleetlog, "ada", "print('not answered: stopped' in prompt.rpartition('# The')[0])", conversation="stop")
        == "True"
    )
    assert closing(fleetlog, seq).outcome == "stopped"
    assert all(is_gone(int(pid)) for pid in pids.read_text().split())


def test_a_daemon_that_hid_itself_does_not_outlive_its_run(fleetlog):
    hide = "subprocess.Popen(['/bin/sleep', '600'], start_new_session=True, env={}, stdout=-3, stderr=-3)"
    assert is_gone(int(ask(fleetlog, "ada", f"print({hide}.pid)")))


def test_a_new_agent_starts_at_once_and_fails_over_from_a_missing_cli(fleetlog):
    fleetlog.script_agent("bo", OBEDIENT)
    assert pid_of(fleetlog, "agent/bo") != pid_of(fleetlog, "agent/ada")
    fleetlog("config", "set", "agents.bo.env.PATH", fleetlog.home)
    fleetlog("config", "set", "agents.bo.runner", "claude")
    assert "npm install" in fleetlog.refused("chat", "bo", "print('hello')")
    fleetlog("config", "set", "agents.bo.fallback", '["command"]')
    assert ask(fleetlog, "bo", "print('from the fallback')") == "from the fallback"
    assert [run["outcome"] for run in fleetlog.json("runs", "--agent", "bo")].count("missing") == 2


def test_a_silent_run_is_ended_as_a_timeout(fleetlog):
    fleetlog.script_agent("cy", OBEDIENT)
    fleetlog("config", "set", "agents.cy.timeout", "1s")
    assert closing(fleetlog, send(fleetlog, "cy", "time.sleep(600)")).outcome == "timeout"


def test_removing_an_agent_closes_its_messages_and_ends_its_actor(fleetlog):
    fleetlog.script_agent("di", OBEDIENT)
    running, waiting = send(fleetlog, "di", "time.sleep(600)"), send(fleetlog, "di", "print(1)")
    wait_for(fleetlog, "run.started", trigger=running)
    pid = pid_of(fleetlog, "agent/di")
    fleetlog("agent", "remove", "di")
    assert closing(fleetlog, running).outcome == closing(fleetlog, waiting).outcome == "stopped"
    eventually(lambda: is_gone(pid))


def test_a_missing_secret_fails_the_message_with_its_name(fleetlog):
    fleetlog.script_agent("ed", OBEDIENT)
    fleetlog("config", "set", "agents.ed.env.TOKEN", "${NOWHERE}")
    assert "${NOWHERE}, which is not set" in fleetlog.refused("chat", "ed", "print(1)")


def test_a_broken_settings_file_leaves_the_fleet_on_its_last_good_one(fleetlog):
    file = fleetlog.instance.settings_file
    good = file.read_text()
    file.write_text(good + '\n[agents.half]\nrunner = "cla')
    try:
        assert fleetlog("chat", "ada", "print(os.environ['TOKEN'][:3])").stdout == "tok\n"
        assert "fleet.toml" in " ".join(fleetlog.json("status")["problems"])
    finally:
        file.write_text(good)


def test_a_run_cannot_use_the_terminal_to_change_settings(fleetlog):
    call = "[sys.executable, '-m', 'fleetlog.cli', 'config', 'set', 'timezone', 'Asia/Tokyo']"
    assert "Only the operator" in ask(fleetlog, "ada", f"print(subprocess.run({call}, stderr=-1, text=True).stderr)")


def test_a_second_up_is_refused(fleetlog):
    assert f"already running (pid {fleetlog.json('status')['pid']})" in fleetlog.refused("up")


def test_log_lines_are_json_bound_to_agent_run_and_seq(fleetlog):
    run = closing(fleetlog, send(fleetlog, "ada", "print(1)")).run

    def lines():
        every = map(json.loads, fleetlog.instance.output_file.read_text().splitlines())
        return [line for line in every if line.get("run") == run and line["event"] == "run finished"]

    [line] = eventually(lines)
    [finished] = [record for record in records(fleetlog, "run.finished") if record.event.run == run]
    assert (line["agent"], line["seq"], line["outcome"]) == ("ada", finished.seq, "ok")
