"""Queues the announcements and the daily digest, each once."""

from fleetlog.actors.connectors.shared.health import ConnectorHealthReporter
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.chat.digest import digest
from fleetlog.actors.runtime.consumer import EventConsumer
from fleetlog.events.control import CONTROL, AlertRaised
from fleetlog.events.errors import Refused
from fleetlog.events.event import Event
from fleetlog.events.log.protocol import EventFilter, pages, read_string
from fleetlog.events.rules.chat.announcements import ANNOUNCED, announce
from fleetlog.events.rules.chat.chat_wording import cap_raises_in
from fleetlog.events.rules.chat.outbox import Outbox
from fleetlog.events.rules.chat.posts import post_to
from fleetlog.events.rules.chat.routing import address_named, default_address
from fleetlog.events.rules.chat.targets import add_to_histories, targets_at
from fleetlog.events.rules.fleet.control import ORIGIN_ALERT
from fleetlog.events.tasks import BOARD
from fleetlog.events.telegram import AnnouncementsToggled
from fleetlog.events.text import Text


class TelegramAnnouncer:
    """Follows the log for events to announce, and queues their posts and the daily digest."""

    def __init__(self, caller: Caller, consumer: EventConsumer, outbox: Outbox) -> None:
        self._caller = caller
        self._consumer = consumer
        self._outbox = outbox
        self._position = 0
        self._last_digest_key = ""
        self._health = ConnectorHealthReporter(caller, "telegram/announce")

    def catch_up(self) -> None:
        try:
            self._announce()
            self._digest()
            problem = None
        except Refused as refusal:
            problem = f"Announcements wait. {refusal}"
        if problem != self._health.problem:
            self._health.report(problem)

    def _announce(self) -> None:
        consumer = self._consumer
        settings = consumer.settings_state.settings
        topic = settings.telegram.announce
        wanted = bool(topic)
        if wanted != (self._outbox.announced is not None):
            consumer.record([AnnouncementsToggled(wanted=wanted)])
        if not topic:
            return
        address = address_named(settings, topic)
        after = max(self._position, self._outbox.announced or 0)
        for page in pages(self._caller.log, EventFilter(after, None, [CONTROL, BOARD], ANNOUNCED)):
            for record in page.records:
                if posts := announce(record, address, consumer.now(), self._cap_raises(record.event)):
                    consumer.record(posts, record.seq)
            self._position = page.through

    def _cap_raises(self, event: Event) -> tuple[str, ...]:
        """Return the raises that a cap's alert names. Any other announcement may quote a model."""
        if isinstance(event, AlertRaised) and event.subject.partition("/")[0] in ("cap", ORIGIN_ALERT):
            return cap_raises_in(read_string(self._caller.log, event.text))
        return ()

    def _digest(self) -> None:
        settings = self._consumer.settings_state.settings
        now = self._consumer.now().astimezone(self._caller.zone)
        # Go by the local date and time, so that a day with a daylight-saving change also has exactly one digest.
        key = f"digest/{now.date()}"
        time = settings.telegram.digest
        if not time or f"{now:%H:%M}" < time or key == self._last_digest_key:
            return
        if not (address := default_address(settings, None)):
            return
        if not self._caller.is_key_used(key):
            summary = digest(self._caller)
            text = Text.of(summary.text)
            remembered = add_to_histories(targets_at(settings, address), text)
            self._consumer.record([*post_to(address, text, offers=summary.offers), *remembered], key=key)
        self._last_digest_key = key
