"""The origin of work: the person's message or the task that set it in motion."""

from msgspec import Struct


class PayingTask(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The task that work is charged to, with its caps as they were, since it may be done before that work is."""

    task: str
    round: str  # names the task from its last completion or reopening on, which is how long its caps count
    agent: str
    max_usd: float | None = None
    max_tokens: int | None = None


class WorkOrigin(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a run, and all that it sets in motion, goes back to."""

    id: str  # "m" and the seq of a person's message, or a task's round
    tier: str | None = None  # at which it passes the budget gate. None for a conversation, which the gate never holds
    payer: PayingTask | None = None  # the first task on the way, if there is one
