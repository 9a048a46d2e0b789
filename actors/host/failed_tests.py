"""Reads the names of failed tests from the output of common test runners."""

import re

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_DURATION = re.compile(r"\s*[(\[]\d[\d.]* ?m?s[)\]]$")
_FAILURE = re.compile(
    "|".join(
        (
            r"(?:FAILED|ERROR) (?!\()(\S.*?)(?: - .*)?",  # pytest
            r"(?:FAIL|ERROR): (\w+ \(.*)",  # unittest
            r"--- FAIL: (\S+).*",  # Go
            r"FAIL\t(\S+) \[\w+ failed\]",  # a Go package that does not build
            r"test (\S.*) \.\.\. FAILED",  # Cargo
            r"not ok \d+ (?:- )?(?!.*# TODO)(.+)",  # TAP, as tape and `node --test` print it
            r"✖ (?!failing tests:|\d+ problems?)(.+)",  # `node --test` on a terminal
            r"● (?!Console$)(.+)",  # Jest
            r"FAIL +(\S.*)",  # Jest's files, and Vitest
            r"\(fail\) (.+)",  # Bun
        )
    )
)
_MOCHA_SUMMARY = re.compile(r"^ +\d+ failing$", re.MULTILINE)
_MOCHA_FAILURE = re.compile(r"^ +\d+\) ((?:.+\n){0,9}?.+):$", re.MULTILINE)
_LONGEST_LINE = 1000


def failed_tests(output: str) -> list[str]:
    """Return the name of each failure in a test run's output, sorted. A name that fails twice is there twice."""
    plain = _COLOUR.sub("", output).replace("\r\n", "\n")
    lines = (_DURATION.sub("", line.strip()) for line in plain.split("\n") if len(line) <= _LONGEST_LINE)
    names = [next(filter(None, found.groups())) for line in lines if (found := _FAILURE.fullmatch(line))]
    if summary := _MOCHA_SUMMARY.search(plain):
        names += (" ".join(name.split()) for name in _MOCHA_FAILURE.findall(plain, summary.end()))
    return sorted(names)
