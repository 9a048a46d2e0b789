"""The inverted index of terms that each searchable view has."""

from collections.abc import Sequence

from msgspec import Struct

from fleetlog.projections.view import ViewDatabase

# Postings age through three tables: fresh (unsorted), recent (one sorted run) and sorted (many sorted runs).
# A search scans all fresh postings but only a block of each sorted run, so they move on at these sizes.
SORT_AFTER_POSTINGS = 1_500_000
SETTLE_AFTER_POSTINGS = 50_000


class InvertedIndex(Struct, frozen=True):
    """The tables that map each term to the documents that hold it, with its positions there."""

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
            create table recent_{self.postings} as from sorted_{self.postings};
            create view late_{self.postings} as from recent_{self.postings} union all from fresh_{self.postings};
            create view {self.postings} as from sorted_{self.postings} union all from late_{self.postings};
            create table if not exists incoming (seq bigint, length integer, terms varchar);
        """

    def post(self, db: ViewDatabase, terms: Sequence[tuple[int, list[str]]]) -> None:
        """Add the terms of each document, which is given by its seq."""
        rows = [{"seq": seq, "length": len(found), "terms": " ".join(found)} for seq, found in terms if found]
        if not rows:
            return
        fresh = f"fresh_{self.postings}"
        db.insert("incoming", rows)
        db.execute(f"""
            insert into {fresh}
            select term, seq, length, len(list(position)), list(position)
            from (
                select seq, length, unnest(string_split(terms, ' ')) as term, unnest(range(length))::int as position
                from incoming
            )
            group by term, seq, length;
            delete from incoming;
        """)
        if db.value(f"select count(*) from late_{self.postings}") > SORT_AFTER_POSTINGS:
            db.execute(f"insert into sorted_{self.postings} from late_{self.postings} order by term, seq")
            self._empty(db, "recent", "fresh")

    def settle(self, db: ViewDatabase) -> None:
        """Sort the fresh postings into the recent ones, if there are many."""
        if db.value(f"select count(*) from fresh_{self.postings}") > SETTLE_AFTER_POSTINGS:
            db.execute(
                f"create or replace table recent_{self.postings} as from late_{self.postings} order by term, seq"
            )
            self._empty(db, "fresh")

    def _empty(self, db: ViewDatabase, *ages: str) -> None:
        # Rows that are merely deleted would still be scanned.
        for age in ages:
            db.execute(f"create or replace table {age}_{self.postings} as from sorted_{self.postings} limit 0")

    def forget(self, db: ViewDatabase, where: str, values: dict[str, object]) -> None:
        """Delete the documents that match a condition, with their postings."""
        for table in (*(f"{age}_{self.postings}" for age in ("sorted", "recent", "fresh")), self.documents):
            db.execute(f"delete from {table} where seq in (select seq from {self.documents} where {where})", values)
