"""The ways in which a call to an outside service fails."""

from fleetlog.events.errors import Refused


class ExternalServiceError(Refused):
    """A call to an outside service failed. `retry_after_s` is the wait that the service asked for, if it did."""

    def __init__(self, message: str, retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.retry_after_s = retry_after_s


class ServiceOutageError(ExternalServiceError):
    """The service is unreachable, broken or rate-limited, which can pass by itself."""


class ServiceCredentialsError(ExternalServiceError):
    """The credentials are missing or refused, which only the operator can fix."""


class RejectedRequestError(ExternalServiceError):
    """The service refused one request, and would refuse it again. Other requests can go on."""


class ConcurrentEditError(Exception):
    """Somebody else changed or removed the item since it was read, so the step that was planned no longer applies."""
