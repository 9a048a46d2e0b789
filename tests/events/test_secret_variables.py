from base64 import b64encode, urlsafe_b64encode
from random import Random

import pytest

from fleetlog.events.secret_variables import has_secret_name, is_secret, looks_random, secrets_in

RANDOM = "q7Zp2LxV9mKd4RtB8nWc3YhF"
UUID = "3f2b8c1e-9d4a-4e7b-a6c5-0b1d2e3f4a5b"


@pytest.mark.parametrize(
    "line",
    [
        "DB_PASSWORD=hunter2",
        "PGPASSWORD=postgres",
        "MYSQL_PWD=pa$$word",
        "PASSWORD_PROD=swordfish",
        "ADMIN_PASS=$uperman1",
        "_authToken=abc123",
        "npmAuthToken=abc123",
        "x-api-key=abc123",
        "OPENAI_APIKEY=abc123",
        "GITHUB_TOKEN_ADA=abc123",
        "AWS_SECRET_ACCESS_KEY=/k7Zp2LxV9mKd4RtB8nWc3YhF+5sGj6UeA1oQi0T",
        f"SIGNING={RANDOM}",
        f"HEROKU={UUID}",
        "AWS_ACCESS_KEY_ID=AKIA" + "Q7ZP2LXV9MKD4RTB",
    ],
)
def test_a_value_is_a_secret_by_its_name_or_its_shape(line):
    name, value = line.split("=", 1)
    assert is_secret(name, value)
    assert secrets_in(name, value) == [value]


@pytest.mark.parametrize(
    "line",
    [
        "APP_ENV=production",
        "AUTH_ENABLED=true",
        "USE_AUTH=yes",
        "AUTH_STRATEGY=session",
        "AUTH_SERVER=https://login.example.com",
        "MAX_TOKENS=4096",
        "MAX_TOKEN=4096",
        "TOKEN_BUDGET=200000",
        "KEYBOARD=us",
        "MONKEY=capuchin",
        "GIT_AUTHOR_NAME=Ada Lovelace",
        "JIRA_PROJECT_KEY=PLATFORM",
        "PASSWORD_MIN_LENGTH=12",
        "API_KEY=",
        "API_KEY=${OTHER}",
        "API_KEY=$OTHER",
        "API_KEY=$(pass show api)",
        "API_KEY=${secret:vault/api}",
        "API_KEY={env:OTHER}",
        "SSH_KEY=~/.ssh/id_ed25519",
        "GOOGLE_APPLICATION_CREDENTIALS=/etc/google/sa.json",
        "PATH=$HOME/bin:/nix/store/9krlzvny65gdc8s7kpb6lkx8cd02c25b-git/bin:$PATH",
        "DATABASE_URL=postgres://app:${PASS}@db/shop",
        "DATABASE_URL=postgres://localhost:5432/shop",
        "LLM=claude-sonnet-4-5-20250929",
        "LLM=Qwen2.5-Coder-32B-Instruct-Q4_K_M",
        "TARGET=x86_64-unknown-linux-gnu",
        "STACK=MyCompanyProductionCluster2024",
        "SINCE=2026-12-29T11:45:05.000Z",
        f"LINEAR_TEAM_ID={UUID}",
        "GIT_SHA=a707848c0ffee1234567890abcdef1234567890a",
    ],
)
def test_any_other_value_is_left_alone(line):
    assert secrets_in(*line.split("=", 1)) == []


@pytest.mark.parametrize(
    ("value", "secrets"),
    [
        ("postgres://app:s3cr%40t@db/shop", ["s3cr%40t", "s3cr@t"]),
        ("postgres://${USER}:hunter2@${HOST}/shop", ["hunter2"]),
        (f"https://hooks.example.com/services/T01/{RANDOM}", [RANDOM]),
        ("https://example.com/feed?page=2&api_key=abc123", ["abc123"]),
        ("Server=db;User Id=sa;Password=hunter2;", ["hunter2"]),
        ("Authorization: Bearer abc123def", ["abc123def"]),
        ('{"user": "ada", "password": "hunter2"}', ["hunter2"]),
    ],
)
def test_only_the_secret_part_of_a_longer_value_counts(value, secrets):
    assert secrets_in("SERVICE", value) == secrets


def test_a_name_that_only_tells_of_a_secret_is_not_one():
    assert not any(map(has_secret_name, ["PWD", "SSH_AUTH_SOCK", "TOKEN_URL", "credential.helper", "apiKeyHelper"]))


@pytest.mark.parametrize(
    "spell", [bytes.hex, lambda raw: b64encode(raw).decode(), lambda raw: urlsafe_b64encode(raw).decode()]
)
def test_generated_keys_look_random(spell):
    random = Random(0)
    assert sum(looks_random(spell(random.randbytes(24))) for _ in range(2000)) >= 1990
