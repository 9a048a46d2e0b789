"""An index of terms, of which each searchable view has one."""

from collections.abc import Sequence

from msgspec import Struct

from fleetlog.projections.view import Database

# New postings wait apart, and join the rest as one sorted run, of which a search skips all but a block.
SORT_AFTER_POSTINGS = 1_500_000


class Index(Struct, frozen=True):
    documents: str  # a table with the columns seq and length

    @property
    def postings(self) -> str:
        return f"{self.documents}_postings"

    @property
    def tables(self) -> str:
        return f"""
            create table sorted_{self.postings} (
                term varchar, seq bigint, length integer, frequency integer, positions integer[]
            );
            create table fresh_{self.postings} as from sorted_{self.postings};
            create view {self.postings} as from sorted_{self.postings} union all from fresh_{self.postings};
            create table if not exists incoming (seq bigint, length integer, terms varchar);
        """

    def post(self, db: Database, terms: Sequence[tuple[int, list[str]]]) -> None:
        """Add the terms of each seq."""
        if not (
            rows := [{"seq": seq, "length": len(found), "terms": " ".join(found)} for seq, found in terms if found]
        ):
            return
        fresh = f"fresh_{self.postings}"
        db.insert("incoming", rows)
        db.execute(f"""
            insert into {fresh}
            select term, seq, length, count(*), list(position)
            from (
                select seq, length, unnest(string_split(terms, ' ')) as term, unnest(range(length)) as position
                from incoming
            )
            group by term, seq, length;
            delete from incoming;
        """)
        if db.value(f"select count(*) from {fresh}") > SORT_AFTER_POSTINGS:
            db.execute(f"insert into sorted_{self.postings} from {fresh} order by term, seq; delete from {fresh}")

    def forget(self, db: Database, where: str, values: dict[str, object]) -> None:
        for table in (f"sorted_{self.postings}", f"fresh_{self.postings}", self.documents):
            db.execute(f"delete from {table} where seq in (select seq from {self.documents} where {where})", values)
