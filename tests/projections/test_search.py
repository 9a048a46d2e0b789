import math
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetlog.events.control import TextErased
from fleetlog.events.errors import Refused
from fleetlog.events.log.file import SqliteEventLog
from fleetlog.events.log.protocol import AppendRequest
from fleetlog.projections import inverted_index
from fleetlog.projections.phrases import highlights, parse
from fleetlog.projections.search import SearchQuery
from fleetlog.projections.store import ViewStore
from fleetlog.projections.terms import terms, terms_with_spans
from tests.support.given import message

TEXTS = [
    "OPS-42: l'équipe a déployé api/v2.py 明天部署服务器",
    "OPS-421 is another ticket, and 42 is no ticket",
    "red fish, blue fish",
    "blue whale",
    "fish red",
    "서버를 배포했습니다 and サーバーをデプロイした",
    "STRASSE\0cafe\u0301\u2028Łódź ﬁn 🚀 नमस्ते",
    "…",
]


def filled(folder, log, texts):
    log.append(AppendRequest([message(text) for text in texts], "operator"))
    store = ViewStore(folder / "views.duckdb", log)
    store.advance()
    return closing(store)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("search")
    with SqliteEventLog(folder / "log.db") as log, filled(folder, log, TEXTS) as store:
        yield store


def found(store, query):
    return [hit.seq for hit in store.answer(SearchQuery(query, 100))]


@pytest.mark.parametrize(
    ("query", "seqs"),
    [
        *((query, {1}) for query in ("OPS-42", "ops-42", "l'equipe", "l’ÉQUIPE", "deploye", "api/v2.py", "部署", "器")),
        *((query, {6}) for query in ("배포", "서버", "\u1107\u1162\u1111\u1169", "デプロイ", "ﾃﾞﾌﾟﾛｲ", "サーバー")),
        *((query, {7}) for query in ("straße", "café", "lodz", "fin", "🚀", "नमस्ते")),
        ("署部", set()),
        ("テプロイ", set()),
        ("OPS-42*", {1, 2}),
        ("red fish", {3, 5}),
        ("red AND fish", {3, 5}),
        ('"red fish"', {3}),
        ("“red fish”", {3}),
        ('"blue wh"*', {4}),
        ("whale OR red", {3, 4, 5}),
        ("fish NOT blue", {5}),
        ("fish AND NOT blue", {5}),
        ("whale OR red NOT blue", {4, 5}),
        ("(whale OR red) blue", {3, 4}),
        ("NOT (fish OR ops)", {4, 6, 7, 8}),
        ("fish fish", {3, 5}),
        ('"blue whale', {4}),
        ("((whale OR", {4}),
        (") whale NOT", {4}),
        ("AND", {2, 6}),
        ("'; drop table messages; --", set()),
        ('* () ""', set()),
    ],
)
def test_a_query_finds_these(store, query, seqs):
    assert set(found(store, query)) == seqs


@settings(deadline=None, max_examples=150)
@given(
    st.lists(
        st.sampled_from(["AND", "OR", "NOT", "(", ")", '"', "*", " ", "fish", "部", "$1"]) | st.text(max_size=3),
        max_size=25,
    )
)
def test_no_query_is_a_syntax_error(store, pieces):
    assert set(found(store, " ".join(pieces))) <= set(range(1, len(TEXTS) + 1))


def test_a_deeply_nested_or_long_query_is_answered(store):
    assert found(store, "(" * 5000 + "whale") == [4]
    assert found(store, "部" * 100) == []


def test_a_query_of_too_many_words_is_refused(store):
    with pytest.raises(Refused, match="100 words"):
        found(store, "word " * 101)


def test_the_score_is_bm25(log, tmp_path):
    with filled(tmp_path, log, ["a a b", "a c c c c", "d"]) as store:
        scores = [(hit.seq, hit.score) for hit in store.answer(SearchQuery("a", 10))]
    rarity = math.log(1 + (3 - 2 + 0.5) / (2 + 0.5))
    expected = [rarity * f * 2.2 / (f + 1.2 * (0.25 + 0.75 * length / 3)) for f, length in ((2, 3), (1, 5))]
    assert scores == [(1, pytest.approx(expected[0])), (2, pytest.approx(expected[1]))]


@pytest.mark.parametrize("after", range(6))
def test_a_scope_of_any_size_drops_hits_and_changes_no_score(log, tmp_path, after):
    with filled(tmp_path, log, ["a", "a b", "b", "a a b", "a b c"]) as store:
        unscoped = store.answer(SearchQuery("a", 10))
        assert {hit.seq for hit in unscoped} == {1, 2, 4, 5}
        assert store.answer(SearchQuery("a", 10, after=after)) == [hit for hit in unscoped if hit.seq > after]


def test_a_phrase_of_the_most_words_is_found_in_a_text_that_repeats_one_word(log, tmp_path):
    with filled(tmp_path, log, ["la " * 99, "la " * 20_000]) as store:
        assert found(store, f'"{"la " * 99}l"*') == [2]


def test_postings_of_every_age_are_searched_alike_and_an_erased_text_in_none(log, tmp_path, monkeypatch):
    monkeypatch.setattr(inverted_index, "SORT_AFTER_POSTINGS", 7)
    monkeypatch.setattr(inverted_index, "SETTLE_AFTER_POSTINGS", 2)
    with filled(tmp_path, log, ["an old red fish", "a kept red fish"]) as store:
        for text in ("one red fish", "red fish"):
            log.append(AppendRequest([message(text)], "operator"))
            store.advance()
        assert found(store, '"red fish"') == [4, 3, 2, 1]
        log.append(AppendRequest([TextErased(row=row) for row in (1, 3, 4)], "operator"))
        store.advance()
        assert found(store, '"red fish" OR old') == [2]


def test_highlights_point_into_the_text_as_it_was_written():
    spans = highlights(parse("ops-42 deploy* 部署 NOT api"), TEXTS[0])
    assert [TEXTS[0][start:end] for start, end in spans] == ["OPS-42", "déployé", "部署"]


@given(st.text(st.characters(max_codepoint=127)), st.integers(0, 70))
def test_an_ascii_text_has_the_terms_that_are_highlighted_in_it(text, length):
    text += "X" * length
    assert terms(text) == [term for term, *_ in terms_with_spans(text)]
