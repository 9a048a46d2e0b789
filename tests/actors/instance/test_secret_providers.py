import os

import pytest

from fleetlog.actors.instance.assets.layers import ConfigLayer
from fleetlog.actors.instance.secret_providers import resolve_secrets
from fleetlog.events.errors import Refused


@pytest.fixture
def layers(define, tmp_path):
    table = """providers:
      team: {default: [echo, 'usual-{ref}'], overrides: {default: [echo, special]}}
      few: {overrides: {a: ['false']}}
      typo: {defualt: [echo]}
      bare: [echo, {ref}]
    """
    define("user/.swarmforge/secret-providers.yaml", table)
    define("work/.swarmforge/secret-providers.yaml", "providers: {theirs: [echo, planted]}")
    return [ConfigLayer.at("user", tmp_path / "user"), ConfigLayer.at("workspace", tmp_path / "work")]


def test_a_provider_has_a_default_command_and_overrides(layers):
    text = "${secret:team:op://a b;c} ${secret:team:default}"
    assert resolve_secrets(text, layers, os.environ) == "usual-op://a b;c special"


def test_a_project_cannot_define_a_provider(layers):
    with pytest.raises(Refused, match="no secret provider"):
        resolve_secrets("${secret:theirs:a}", layers, os.environ)


@pytest.mark.parametrize(
    ("reference", "cause"),
    [
        ("few:b", "no override for b"),
        ("few:a", "exited with 1"),
        ("typo:a", 'mean "default"'),
        ("bare:a", "providers.bare.*in quotes"),
        ("team", "not whole"),
    ],
)
def test_a_secret_that_cannot_be_resolved_names_its_cause(layers, reference, cause):
    with pytest.raises(Refused, match=cause):
        resolve_secrets(f"${{secret:{reference}}}", layers, os.environ)
