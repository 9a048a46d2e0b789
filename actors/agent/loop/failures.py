"""What a provider's error means for the run, and what the operator can do about it."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from pydantic_ai import exceptions as ai

from fleetlog.actors.agent.runners.program import outcome_of_status
from fleetlog.actors.instance.providers import ModelEndpoint
from fleetlog.events.runs import Outcome

_LONGEST_WAIT_S = 8 * 86_400
_QUOTED_WORDS = 60  # cut between words: half a secret would no longer be recognised and masked


@dataclass
class ModelError(Exception):
    outcome: Outcome
    error: str
    retry_at: datetime | None = None


def classified(error: Exception, endpoint: ModelEndpoint, window: int) -> ModelError:
    provider, status, said = endpoint.provider, getattr(error, "status_code", None), _said(error)
    if isinstance(error, ai.ModelAuthenticationError) or status == 401:
        way_out = f"Check {endpoint.key_var} in .env" if endpoint.key_var else f"Set providers.{provider}.key_var"
        return ModelError("login", f"{provider} refused the key ({said}). {way_out}.")
    if isinstance(error, ai.ModelNotFoundError) or status == 404:
        way_out = f"Run `ollama pull {endpoint.model}`" if provider == "ollama" else "Check its name and the address"
        return ModelError("missing", f"{provider} has no model {endpoint.model} ({said}). {way_out}.")
    if isinstance(error, ai.ModelContextWindowExceededError):
        return ModelError(
            "capped",
            f"The prompt does not fit the window of {endpoint.model}, taken as {window:,} tokens ({said})."
            f" Send less, or set providers.{provider}.context_tokens to its true size.",
        )
    if isinstance(error, ai.ModelRateLimitError | ai.ModelQuotaExceededError):
        wait_s = min(error.retry_after or 0, _LONGEST_WAIT_S)
        retry_at = datetime.now(UTC) + timedelta(seconds=wait_s) if wait_s > 0 else None
        return ModelError("quota", f"{provider} is at its limit ({said}). Wait, or check the account.", retry_at)
    if isinstance(error, ai.ModelConnectionError | ai.ModelEmptyResponseError):
        return ModelError(
            "overload", f"No whole answer came from {endpoint.url} ({said}). Check that {provider} is up."
        )
    is_down = isinstance(error, ai.ModelUnavailableError | ai.ModelServerError)
    return ModelError("overload" if is_down else outcome_of_status(status), f"{provider} failed: {said}.")


def _said(error: Exception) -> str:
    found = getattr(error, "body", None) or getattr(error, "message", None) or str(error)
    while isinstance(found, dict) and (inner := found.get("error") or found.get("message")):
        found = inner
    return " ".join(word for word in str(found).split()[:_QUOTED_WORDS] if len(word) < 500).rstrip(".")
