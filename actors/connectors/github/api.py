"""GitHub's REST API."""

from collections.abc import Iterator
from functools import cache
from time import time
from typing import Any

import httpx2

from fleetlog.actors.connectors.shared.errors import ServiceError
from fleetlog.actors.host.http_clients import http_client

_HEADERS = {"accept": "application/vnd.github+json", "x-github-api-version": "2022-11-28"}
_PAGE = 100


class GitHubError(ServiceError):
    """A call to GitHub failed, with this HTTP status if it answered at all."""

    def __init__(self, message: str, status: int | None = None, retry_after_s: float | None = None) -> None:
        super().__init__(message, retry_after_s)
        self.status = status


class GitHubClient:
    """Calls GitHub's REST API with one token, or with none."""

    def __init__(self, api_url: str, token: str | None) -> None:
        self._url = api_url.rstrip("/")
        self._headers = _HEADERS | ({"authorization": f"Bearer {token}"} if token else {})

    def call(self, method: str, path: str, **fields: Any) -> Any:
        """Nothing is retried here: a write that got no answer is read back first."""
        sent = {"params" if method == "GET" else "json": fields}
        try:
            response = _client(self._url).request(method, self._url + path, headers=self._headers, **sent)  # type: ignore[arg-type]
            if response.is_success:
                return response.json()
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            raise GitHubError(
                f"GitHub gave no answer ({type(error).__name__}). Check the network and github.api_url."
            ) from None
        raise _failure(response, path)

    def each(self, path: str, field: str | None = None, **params: Any) -> Iterator[Any]:
        for page in range(1, 1000):
            found = self.call("GET", path, per_page=_PAGE, page=page, **params)
            yield from (items := found[field] if field else found)
            if len(items) < _PAGE:
                return


@cache
def _client(url: str) -> httpx2.Client:
    return http_client(url, timeout=20, follow_redirects=True)


def _failure(response: httpx2.Response, path: str) -> GitHubError:
    status, headers = response.status_code, response.headers
    try:
        said = str(response.json()["message"])[:200].rstrip(".")
    except (ValueError, LookupError, TypeError):
        said = response.reason_phrase
    if status == 429 or (status == 403 and ("retry-after" in headers or "rate limit" in said.lower())):
        seconds = 60.0
        if headers.get("retry-after", "").isdecimal():
            seconds = int(headers["retry-after"])
        elif headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
            seconds = int(headers["x-ratelimit-reset"]) - time()
        return GitHubError("GitHub's rate limit is reached. It waits.", status, min(max(seconds, 1), 3600))
    way_out = " Check the App's key, installation and permissions with `fleetlog agent identity --check`."
    return GitHubError(
        f"GitHub answered {status} to {path}: {said}.{way_out if status in (401, 403, 404) else ''}", status
    )
