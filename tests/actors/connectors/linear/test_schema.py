"""The connector's operations, the stand-in's schema and Linear's published one agree."""

from pathlib import Path

import graphql

from fleetlog.actors.connectors import linear
from tests.support.servers.linear_server import schema

OPERATIONS = Path(linear.__file__).with_name("operations.graphql")


def test_every_operation_is_valid_for_the_stand_in():
    assert graphql.validate(schema(), graphql.parse(OPERATIONS.read_text())) == []


def test_what_the_stand_in_accepts_is_valid_in_linears_published_schema(third_party):
    published = graphql.build_schema(third_party("specs/linear.graphql").read_text(), assume_valid=True)
    assert [change.description for change in graphql.find_breaking_changes(schema(), published)] == []
    assert graphql.validate(published, graphql.parse(OPERATIONS.read_text())) == []
