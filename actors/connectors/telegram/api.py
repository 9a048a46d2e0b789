"""A client for the Bot API. The token is a part of every URL, so no error of the HTTP client leaves this file."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
import msgspec
from msgspec import Struct

from fleetlog.actors.connectors.telegram.updates import ChatId, TelegramUser
from fleetlog.actors.host.http_clients import http_client
from fleetlog.actors.host.service_errors import ExternalServiceError
from fleetlog.actors.operations.chat.telegram_bots import token_name
from fleetlog.events.telegram import ChatAddress

T = TypeVar("T")

MAX_DOWNLOAD_BYTES = 20 * 2**20
_TIMEOUT_S = 20
_UPLOAD_TIMEOUT_S = 180


class _BotErrorDetails(Struct, frozen=True):
    retry_after: float | None = None
    migrate_to_chat_id: ChatId | None = None


class _BotApiResponse(Struct):
    ok: bool
    result: Any = None
    error_code: int = 0
    description: str = ""
    parameters: _BotErrorDetails = _BotErrorDetails()


class TelegramError(ExternalServiceError):
    """A call to the Bot API failed. Its `code` is 0 if Telegram gave no answer."""

    def __init__(self, message: str, reply: _BotApiResponse | None = None, *, may_have_arrived: bool = False) -> None:
        reply = reply or _BotApiResponse(ok=False)
        super().__init__(message, reply.parameters.retry_after)
        self.code = reply.error_code
        self.description = reply.description.lower()
        self.migrated_to = reply.parameters.migrate_to_chat_id
        self.may_have_arrived = may_have_arrived


class BotClient:
    """Calls the Bot API as one bot."""

    def __init__(self, name: str, token: str, api_url: str) -> None:
        self.name = name
        self.id = token.partition(":")[0] if ":" in token else name
        self._url = api_url.rstrip("/")
        self._token = quote(token, safe=":")
        self._client = http_client(self._url)

    @cached_property
    def me(self) -> TelegramUser:
        return self.call(TelegramUser, "getMe")

    def is_known(self) -> bool:
        """Say whether Telegram has identified this bot. After the first success, this makes no call."""
        with suppress(TelegramError):
            return bool(self.me)
        return False

    def call(
        self, kind: type[T], method: str, upload: Mapping[str, tuple[str, bytes]] | None = None, **params: Any
    ) -> T:
        """Call a method, and return its result as `kind`. Parameters that are None are left out."""
        url = f"{self._url}/bot{self._token}/{method}"
        given = {k: v for k, v in params.items() if v is not None}
        try:
            if upload:
                form = {k: v if isinstance(v, str) else msgspec.json.encode(v).decode() for k, v in given.items()}
                response = self._client.post(url, data=form, files=upload, timeout=_UPLOAD_TIMEOUT_S)
            else:
                timeout = _TIMEOUT_S + given.get("timeout", 0)
                response = self._client.post(url, json=msgspec.to_builtins(given), timeout=timeout)
            # msgspec's own JSON decoder would reject a whole batch of updates for one lone surrogate.
            reply = msgspec.convert(response.json(), _BotApiResponse)
            if reply.ok:
                return msgspec.convert(reply.result, kind)
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, RecursionError) as error:
            raise _no_answer_error(error) from None
        raise TelegramError(self._error_message(reply), reply, may_have_arrived=reply.error_code == 504)

    def download(self, file_id: str) -> bytes:
        path = self.call(dict[str, Any], "getFile", file_id=file_id).get("file_path")
        url = f"{self._url}/file/bot{self._token}/{path}"
        body = bytearray()
        try:
            with self._client.stream("GET", url, timeout=_TIMEOUT_S) as response:
                for chunk in response.raise_for_status().iter_bytes():
                    body += chunk
                    if len(body) > MAX_DOWNLOAD_BYTES:
                        raise TelegramError(
                            "The file is too big.", _BotApiResponse(False, None, 400, "file is too big")
                        )
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise _no_answer_error(error) from None
        return bytes(body)

    def try_call(self, method: str, **params: Any) -> None:
        """Call a method once, and ignore a failure."""
        with suppress(TelegramError):
            self.call(object, method, **params)

    def _error_message(self, reply: _BotApiResponse) -> str:
        if reply.error_code in (401, 404):
            variable = token_name(self.name)
            return f"Telegram refuses the token ({reply.error_code}). Put BotFather's in .env as {variable}."
        if reply.error_code == 409 and "webhook" in reply.description:
            return "This bot has a webhook, so it cannot be polled (409). `fleetlog init` removes it."
        if reply.error_code == 409:
            return "Another program polls with this token (409). Stop it, or give this fleet a bot of its own."
        return f"Telegram answered {reply.error_code}: {reply.description.replace(self._token, '')[:200]}."


def bot_for(bots: Mapping[str, BotClient], address: ChatAddress, agent: str | None) -> BotClient:
    """Choose the bot for a post: the address's, or the agent's own, or else the first.

    The first is the shared bot, if there is one.
    """
    return bots.get(address.bot or agent or "") or next(iter(bots.values()))


def _no_answer_error(error: Exception) -> TelegramError:
    unsent = isinstance(
        error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.PoolTimeout | httpx2.ProxyError | httpx2.InvalidURL
    )
    text = f"Telegram gave no answer ({type(error).__name__}). Check the network, any proxy and telegram.api_url."
    return TelegramError(text, may_have_arrived=not unsent)
