"""A client for GitHub's REST API."""

from collections.abc import Iterator
from functools import cache
from time import time
from typing import Any

import httpx2

from fleetlog.actors.host.http_clients import http_client
from fleetlog.actors.host.service_errors import ExternalServiceError

_HEADERS = {"accept": "application/vnd.github+json", "x-github-api-version": "2022-11-28"}
_PAGE_SIZE = 100
_CHECK_THE_APP = "Check the App's key, installation and permissions with `fleetlog agent identity --check`."


class GitHubError(ExternalServiceError):
    """A call to GitHub failed, with this HTTP status if it answered at all."""

    def __init__(self, message: str, status: int | None = None, retry_after_s: float | None = None) -> None:
        super().__init__(message, retry_after_s)
        self.status = status


class GitHubClient:
    """Calls GitHub's REST API with one token, or with none."""

    def __init__(self, api_url: str, token: str | None, hint: str = _CHECK_THE_APP) -> None:
        """`hint` says what to check when GitHub refuses the token."""
        self._hint = hint
        self._url = api_url.rstrip("/")
        self._headers = _HEADERS | ({"authorization": f"Bearer {token}"} if token else {})

    def call(self, method: str, path: str, **fields: Any) -> Any:
        """Make one request, and return its JSON.

        Nothing is retried here: after a write that got no answer, the caller must read the state back first.
        """
        payload = {"params" if method == "GET" else "json": fields}
        try:
            response = _client(self._url).request(method, self._url + path, headers=self._headers, **payload)  # type: ignore[arg-type]
            if response.is_success:
                return response.json()
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            raise GitHubError(
                f"GitHub gave no answer ({type(error).__name__}). Check the network and github.api_url."
            ) from None
        raise _error_from(response, path, self._hint)

    def each(self, path: str, field: str | None = None, **params: Any) -> Iterator[Any]:
        """Yield every item of a paginated list, which is the response or its `field`."""
        for page in range(1, 1000):
            found = self.call("GET", path, per_page=_PAGE_SIZE, page=page, **params)
            items = found[field] if field else found
            yield from items
            if len(items) < _PAGE_SIZE:
                return


@cache
def _client(url: str) -> httpx2.Client:
    return http_client(url, timeout=20, follow_redirects=True)


def _error_from(response: httpx2.Response, path: str, hint: str) -> GitHubError:
    status = response.status_code
    headers = response.headers
    try:
        message = str(response.json()["message"])[:200].rstrip(".")
    except (ValueError, LookupError, TypeError):
        message = response.reason_phrase
    if status == 429 or (status == 403 and ("retry-after" in headers or "rate limit" in message.lower())):
        seconds = 60.0
        if headers.get("retry-after", "").isdecimal():
            seconds = int(headers["retry-after"])
        elif headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
            seconds = int(headers["x-ratelimit-reset"]) - time()
        return GitHubError("GitHub's rate limit is reached. It waits.", status, min(max(seconds, 1), 3600))
    text = f"GitHub answered {status} to {path}: {message}."
    return GitHubError(f"{text} {hint}" if status in (401, 403, 404) else text, status)
