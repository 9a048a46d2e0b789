import io
import json
import tarfile
from base64 import b64encode, urlsafe_b64encode
from random import Random

import pytest
import trustme
from hypothesis import given
from hypothesis import strategies as st

from fleetlog.events.log.masking import SecretMasker

# Put together here, so that no scanner takes this file for a leak.
BODY = "q7Zp2LxV9mKd4RtB8nWc3YhF5sGj6UeA1oQi"
TOKENS = [
    *(prefix + BODY for prefix in ("sk-ant-api03-", "sk-proj-", "sk-", "ghp_", "ghs_", "github_pat_11", "glpat-")),
    *(prefix + BODY for prefix in ("xoxb-123-", "npm_", "hf_", "sk_live_", "lin_api_")),
    "AKIA" + BODY[:16].upper(),
    "AIza" + BODY[:35],
    f"eyJ{BODY}.eyJ{BODY}.{BODY}",
]
PRIVATE_KEY = trustme.CA(key_type=trustme.KeyType.RSA).private_key_pem.bytes().decode().strip()
MASKED = {
    **dict.fromkeys([*TOKENS, PRIVATE_KEY, "hunter2", "correct horse battery", "pässwörd-9"], "[secret]"),
    PRIVATE_KEY.replace("\n", "\\n"): "[secret]",
    "\n".join(PRIVATE_KEY.splitlines()[:4]): "[secret]",
    f"\x1b[31m{TOKENS[0]}\x1b[0m": "\x1b[31m[secret]\x1b[0m",
    f"key:\\n{TOKENS[0]}": "key:\\n[secret]",
    f"/bot123456789:AA{BODY[:33]}/getMe": "/bot123456789:[secret]/getMe",
    "postgres://app:s3cr3t@db/shop": "postgres://app:[secret]@db/shop",
    f"https://{TOKENS[3]}:${{EMPTY}}@example.com": "https://[secret]:${EMPTY}@example.com",
    "pa\u0308sswo\u0308rd-9": "[secret]",
    "redis://:p@ss:w0rd@[::1]:6379": "redis://:[secret]@[::1]:6379",
    "DB_PASSWORD=postgres": "DB_PASSWORD=[secret]",
    "DB_PASSWORD: postgres": "DB_PASSWORD: [secret]",
}
WHOLE = [each for each in MASKED if "-----END" in each or "-----" not in each]
LEFT_ALONE = [
    "Restart postgres on port 1234.",
    "hunter22 and bughunter2",
    "commit a707848c0ffee1234567890abcdef1234567890a",
    "3f2b8c1e-9d4a-4e7b-a6c5-0b1d2e3f4a5b",
    BODY,
    "postgres://user:${PASS}@db postgres://user:$PASS@db postgres://user:<password>@db postgres://user:password@db",
    "https://user:{token}@host https://user:***@host http://localhost:8080/@ada ssh://git@host:22/repo",
    '["http://localhost:3000","ada@example.com"] http://localhost:3000?to=ada@example.com',
    "http://[::1]:3000,ada@example.com",
    "sk-ant-... ghp_" + "x" * 36 + " sk-ant-your-api-key-goes-right-here AKIAIOSFODNN7EXAMPLE",
    "sk-learn-pipeline-for-the-quarterly-forecast hf_hub_download npm_config_registry",
    'if line == "-----BEGIN PRIVATE KEY-----" or line == "-----END PRIVATE KEY-----":',
]
masker = SecretMasker(["hunter2", "postgres", "1234", "correct horse battery", "pässwörd-9"])


@pytest.mark.parametrize("text", MASKED, ids=range(len(MASKED)))
def test_a_secret_is_masked_once_and_for_all(text):
    masked = masker.mask(f"Use {text}, please.")
    assert masked == f"Use {MASKED[text]}, please." == masker.mask(masked)


@pytest.mark.parametrize("text", LEFT_ALONE)
def test_words_hashes_and_placeholders_stay(text):
    assert masker.mask(text) == text


def test_a_word_is_masked_everywhere_if_the_operator_says_so():
    (told := SecretMasker()).learn(["acme"], even_words=True)
    assert told.mask("Bill acme, not acmeist poets.") == "Bill [secret], not acmeist poets."


def streamed(text, size):
    shown, tail = "", ""
    for start in range(0, len(text), size):
        more, tail = masker.mask_chunk(tail + text[start : start + size])
        shown += more
    return shown


@given(st.lists(st.sampled_from([*MASKED, *LEFT_ALONE]), max_size=3), st.integers(1, 90))
def test_a_stream_shows_the_start_of_what_the_whole_text_shows(parts, size):
    text = " and ".join(parts) + " \n"
    assert masker.mask(text).startswith(streamed(text, size))


@pytest.mark.parametrize("text", WHOLE, ids=range(len(WHOLE)))
def test_a_secret_that_is_streamed_letter_by_letter_is_masked_and_holds_nothing_up(text):
    assert streamed(f"Use {text} now.", 1) == f"Use {MASKED[text]} now."


def test_json_around_a_private_key_stays_json():
    masked = masker.mask(json.dumps({"lines": PRIVATE_KEY.splitlines(), "whole": PRIVATE_KEY}))
    assert json.loads(masked)["whole"] == "[secret]"
    assert not any(line in masked for line in PRIVATE_KEY.splitlines()[1:-2])


@pytest.mark.parametrize("spell", [bytes, b64encode, urlsafe_b64encode])
def test_a_picture_is_stored_byte_for_byte(spell):
    picture = spell(Random(0).randbytes(3 * 2**20))
    assert masker.mask_bytes(picture) == picture


def test_an_archive_that_holds_a_secret_still_opens():
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w") as archive:
        for name, content in (("a", f"{TOKENS[0]} hunter2".encode()), ("b", b"second")):
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    with tarfile.open(fileobj=io.BytesIO(masker.mask_bytes(packed.getvalue()))) as archive:
        assert archive.extractfile("a").read().replace(b"*", b"") == b"[secret] "
        assert archive.extractfile("b").read() == b"second"
