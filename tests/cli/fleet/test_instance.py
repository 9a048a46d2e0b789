"""`init`, `config` and `agent`."""

import shutil

import pytest

from tests.support.terminal import Terminal


def test_init_makes_a_private_key_and_a_handbook(fleetlog):
    env_file, handbook = fleetlog.instance.env_file, fleetlog.root / "vault/Agents/_team/CLAUDE.md"
    assert env_file.read_text().startswith("FLEETLOG_API_KEY=")
    assert env_file.stat().st_mode & 0o777 == 0o600
    assert "handbook" in handbook.read_text()


def test_a_second_init_overwrites_nothing(fleetlog):
    env_file, handbook = fleetlog.instance.env_file, fleetlog.root / "vault/Agents/_team/CLAUDE.md"
    handbook.write_text("Ours.")
    key = env_file.read_text()
    assert "already" in fleetlog("init", "--non-interactive").stdout
    assert (env_file.read_text(), handbook.read_text(), fleetlog.json("agent", "list")) == (key, "Ours.", [])


def test_an_instance_is_found_from_inside_but_a_cloned_one_is_not_trusted(tmp_path):
    with Terminal(tmp_path) as fleetlog:
        del fleetlog.env["FLEETLOG_ROOT"]
        fleetlog("init", "--dir", fleetlog.root)
        assert fleetlog.json("status", cwd=fleetlog.root / "vault")["root"] == str(fleetlog.root)
        clone = shutil.copytree(fleetlog.root, tmp_path / "clone")
        assert f"no Fleetlog instance in {fleetlog.home}" in (refusal := fleetlog.refused("status", cwd=clone))
        assert "`fleetlog up` or `fleetlog init` creates one" in refusal


def test_edits_keep_comments_line_ends_and_references(fleetlog):
    file = fleetlog.instance.settings_file
    file.write_bytes(b'# Mine\r\n[agents.Ada] # the first\r\nModel = "old" # why\r\nenv.TOKEN = "${TOKEN}"\r\n')
    fleetlog("config", "set", "agents.ada.model", "4.10")
    fleetlog("config", "set", "telegram.group_chat_id", "-1001")
    fleetlog("config", "set", "timezone", "Asia/Tokyo")
    fleetlog("agent", "create", "Bo", "--runner", "codex", "--thread-id", "12")
    saved = file.read_bytes().decode()
    for kept in ("# Mine\r\n", "# the first\r\n", 'Model = "4.10" # why\r\n', '"${TOKEN}"'):
        assert kept in saved
    assert "\n" not in saved.replace("\r\n", "")
    settings = fleetlog.json("config")
    assert (settings["timezone"], settings["telegram"]["group_chat_id"]) == ("Asia/Tokyo", -1001)
    assert fleetlog("config", "get", "agents.bo.thread_id").stdout == "12\n"
    fleetlog("config", "unset", "timezone")
    assert fleetlog("config", "get", "timezone").stdout == "UTC\n"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("agent create ../up", "not a usable name"),
        ("agent create _team", "not a usable name"),
        ("agent create ADA", "an agent ada already"),
        ("agent create bo --runner cluade", 'Did you mean "claude"?'),
        ("agent create bo --runner command", "has no command"),
        ("agent create bo --workdir nowhere", "not a folder"),
        ("agent remove bo", "no agent 'bo'"),
        ("config set agents.adda.model x", 'Did you mean "ada"?'),
        ("config set budget.hard_cap_pct 101", "from 0 to 100"),
        ("config set heartbeat.interval soon", "duration"),
        ("config set timezone.city x", "one value"),
        ("config set nothing 1", "not a setting"),
    ],
)
def test_a_bad_change_is_refused_and_the_file_is_untouched(fleetlog, command, cause):
    fleetlog.instance.settings_file.write_text("[agents.ada]\n")
    assert cause in fleetlog.refused(*command.split())
    assert fleetlog.instance.settings_file.read_text() == "[agents.ada]\n"


def test_config_set_shows_a_value_as_it_was_read_and_refuses_one_that_is_unclear(fleetlog):
    assert fleetlog("config", "set", "caps.run_tokens", "20M").stderr == "caps.run_tokens = 20000000\n"
    fleetlog.command_agent("ada", "cat")
    assert "ghp_" not in fleetlog("config", "set", "agents.ada.env.GH_TOKEN", "ghp_0123456789").stderr
    before = fleetlog.instance.settings_file.read_text()
    assert "80% or 0.8%" in fleetlog.refused("config", "set", "budget.hard_cap_pct", "0.8")
    assert "in quotes" in fleetlog("config", "set", "agents.ada.timeout", "2", "hours", exit=2).stderr
    assert fleetlog.instance.settings_file.read_text() == before


def test_a_file_cut_off_mid_line_is_left_alone(fleetlog):
    file = fleetlog.instance.settings_file
    file.write_text('[agents.ada]\nrunner = "cla')
    assert "line 2" in fleetlog.refused("agent", "create", "bo")
    assert "line 2" in fleetlog.refused("config", "set", "timezone", "UTC")
    assert file.read_text() == '[agents.ada]\nrunner = "cla'


def test_a_wrong_value_can_be_fixed_by_config_set(fleetlog):
    file = fleetlog.instance.settings_file
    file.write_text('[agents.ada]\nrunner = "cla"')
    fleetlog("config", "set", "agents.ada.runner", "claude")
    assert fleetlog.json("agent", "list")[0]["runner"] == "claude"


def test_agents_created_at_once_are_all_kept(fleetlog):
    creating = [fleetlog.start("agent", "create", f"a{n}", "--command", "true") for n in range(6)]
    assert [process.wait() for process in creating] == [0] * 6
    assert sorted(agent["name"] for agent in fleetlog.json("agent", "list")) == [f"a{n}" for n in range(6)]


def test_a_removed_agents_notes_are_kept(fleetlog):
    fleetlog("agent", "create", "ada", "--command", "true")
    fleetlog("config", "set", "default_agent", "ada")
    (fleetlog.root / "vault/Agents/ada/memory.md").write_text("Precious.")
    fleetlog("agent", "remove", "ada")
    assert [note.read_text() for note in fleetlog.root.glob("vault/.trash/ada*/memory.md")] == ["Precious."]
    assert fleetlog.json("agent", "list") == []


def test_no_secret_in_the_settings_reaches_the_log(fleetlog):
    fleetlog("agent", "create", "ada", "--command", "true")
    fleetlog("config", "set", "agents.ada.env.GH_TOKEN", "ghp_0123456789")
    fleetlog("config", "set", "agents.ada.env.REMOTE", "https://example.invalid/?t=ghp_0123456789")
    assert "secret outside" in fleetlog.refused("config", "set", "agents.ada.command", "tool --token ghp_0123456789")
    assert "ghp_" not in fleetlog("log", "--format", "json").stdout + fleetlog("config").stdout
