import csv
import re
from pathlib import Path

import pytest

from fleetlog.events.log.protocol import EventFilter, scan
from fleetlog.projections.scratch import scratch_database
from fleetlog.projections.sql_process import answer
from fleetlog.projections.tables import TABLES
from tests.simulation.seeds import lived

pytestmark = pytest.mark.xdist_group("history")
MANUAL = (Path(__file__).parents[4] / "docs/sql.md").read_text()


def test_the_manuals_tables_are_as_it_says_and_its_ten_queries_run():
    def rows(query):
        with scratch_database() as db:
            return list(answer(db, world.log, query))

    queries = MANUAL.partition("```sql")[2].partition("```")[0].strip().split("\n\n")
    unanswered = queries
    for seed in range(20):  # no one seed need have all that they ask about
        with lived(seed) as world:
            if len(unanswered := [query for query in unanswered if len(rows(query)) == 1]) == 1:
                break
    assert (len(queries), unanswered) == (10, [queries[6]])  # nobody pushed
    with lived(1) as world:
        documented = dict(re.findall(r"^\| `(\w+)` \| (.*) \|$", MANUAL, re.MULTILINE))
        assert {name: re.findall(r"`(\w+)`", columns) for name, columns in documented.items()} == {
            name: rows(f"from {name}")[0] for name in TABLES
        }
        finished = [record.event for record in scan(world.log, EventFilter(types=["run.finished"]))]
        [_, total] = rows("select round(sum(cost_usd), 6) from runs")
        assert total[0] == pytest.approx(sum(end.usage.cost_usd or 0 for end in finished))


def test_text_stays_text_in_each_format(history):
    query = f"select text, -1 as n, null as n, time from messages where run = '{history.hostile}'"
    [row] = history.json("sql", query)
    assert (row["text"][:4], row["n"], row["n_2"], row["time"][-1]) == ("=1+1", -1, None, "Z")
    _, cells = csv.reader(
        history("sql", "-", "--format", "csv", stdin=f"\ufeff-- Why\r\n{query};\r\n").stdout.splitlines()
    )
    assert (cells[0][:5], cells[1:3]) == ("'=1+1", ["-1", ""])
    odd = history.json("sql", "select 1 as a, ['nan'::double] as a, 1 / 0 as a_2")
    assert list(odd[0].values()) == [1, [None], None]
    assert "\x1b" not in history("sql", query).stdout


def test_it_only_reads_its_own_tables_and_only_for_so_long(history, tmp_path):
    for query, cause in {
        f"from read_text('{history.instance.env_file}')": "cannot reach files",
        f"copy runs to '{tmp_path}/out.csv'": "only reads",
        "set enable_external_access = true": "only reads",
        "select 1; delete from runs": "only reads",
        "": "only reads",
        "pivot runs on outcome": "pivot",
        "from run": "Did you mean",
        "selec 1": "syntax error",
        "select error('late') from range(9000) where range = 8999": "late",
    }.items():
        assert cause in history.refused("sql", query), query
    assert "--timeout" in history.refused("sql", "select sum(hash(range)) from range(1e13::bigint)", "--timeout", "1s")
    assert list(tmp_path.iterdir()) == []
    as_ada = {"FLEETLOG_FLEET": history.instance.id, "FLEETLOG_AGENT": "ada"}
    for command in (
        ("sql", "from messages"),
        ("audit", "export"),
        ("audit", "redact", 1),
        ("backup", tmp_path / "b.zip"),
    ):
        assert "Only the operator" in history.refused(*command, env=as_ada)
