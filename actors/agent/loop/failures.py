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
class ModelLoopError(Exception):
    """A failure that ends the loop, with the run's outcome and the message for the operator."""

    outcome: Outcome
    error: str
    retry_at: datetime | None = None


def classify_error(error: Exception, endpoint: ModelEndpoint, window: int) -> ModelLoopError:
    """Turn a provider's error into a run's outcome, with a hint at the fix."""
    provider = endpoint.provider
    status = getattr(error, "status_code", None)
    detail = _message_of(error)
    if isinstance(error, ai.ModelAuthenticationError) or status == 401:
        hint = f"Check {endpoint.key_var} in .env" if endpoint.key_var else f"Set providers.{provider}.key_var"
        return ModelLoopError("login", f"{provider} refused the key ({detail}). {hint}.")
    if isinstance(error, ai.ModelNotFoundError) or status == 404:
        hint = f"Run `ollama pull {endpoint.model}`" if provider == "ollama" else "Check its name and the address"
        return ModelLoopError("missing", f"{provider} has no model {endpoint.model} ({detail}). {hint}.")
    if isinstance(error, ai.ModelContextWindowExceededError):
        return ModelLoopError(
            "capped",
            f"The prompt does not fit the window of {endpoint.model}, taken as {window:,} tokens ({detail})."
            f" Send less, or set providers.{provider}.context_tokens to its true size.",
        )
    if isinstance(error, ai.ModelRateLimitError | ai.ModelQuotaExceededError):
        wait_s = min(error.retry_after or 0, _LONGEST_WAIT_S)
        retry_at = datetime.now(UTC) + timedelta(seconds=wait_s) if wait_s > 0 else None
        return ModelLoopError("quota", f"{provider} is at its limit ({detail}). Wait, or check the account.", retry_at)
    if isinstance(error, ai.ModelConnectionError | ai.ModelEmptyResponseError):
        return ModelLoopError(
            "overload", f"No whole answer came from {endpoint.url} ({detail}). Check that {provider} is up."
        )
    is_down = isinstance(error, ai.ModelUnavailableError | ai.ModelServerError)
    return ModelLoopError("overload" if is_down else outcome_of_status(status), f"{provider} failed: {detail}.")


def _message_of(error: Exception) -> str:
    found = getattr(error, "body", None) or getattr(error, "message", None) or str(error)
    while isinstance(found, dict) and (inner := found.get("error") or found.get("message")):
        found = inner
    return " ".join(word for word in str(found).split()[:_QUOTED_WORDS] if len(word) < 500).rstrip(".")
