"""A stepped fleet with Telegram's settings and no Telegram: what it would post stays in the outbox."""

from contextlib import contextmanager
from types import SimpleNamespace

from fleetlog.actors.connectors.telegram.commands import TelegramCommandContext
from fleetlog.actors.operations.caller import open_caller
from fleetlog.events.log.protocol import AppendRequest, read_strings
from fleetlog.events.messages import PRIVATE, MessageReceived
from fleetlog.events.rules.chat.routing import room_at
from fleetlog.events.telegram import SHARED_BOT, ChatAddress, MessageOrigin
from fleetlog.events.text import Text
from tests.support.cued import SteppedFleet
from tests.support.live import records

GROUP, OWNER = -100, 42
ADAS, BOS, DEV = (ChatAddress(GROUP, thread) for thread in (11, 12, 20))
OWNERS_CHAT = ChatAddress(OWNER, bot=SHARED_BOT)


class FleetWithTopics(SteppedFleet):
    """ada and bo, with a topic each and the project topic dev."""

    def set_up(self):
        self.init()
        self.cued_agent("ada", thread_id=ADAS.thread)
        self.cued_agent("bo", thread_id=BOS.thread)
        self.set(
            "telegram",
            f"{{group_chat_id = {GROUP}, owner_user_ids = [{OWNER}],"
            f' topics = {{dev = {{thread_id = {DEV.thread}, agents = ["ada", "bo"]}}}}}}',
        )

    def type(self, place, command, user=OWNER):
        with self.operator() as caller:
            person, bot = caller.acting_for(f"telegram/{user}"), SimpleNamespace(name=SHARED_BOT)
            return TelegramCommandContext(person, bot, None, place, None, None).run_command(command).text

    def write(self, place, text):
        """Append a person's message, and return the id that its run will have."""
        with self.operator() as caller:
            room = room_at(caller.settings, place.chat, place.thread, SHARED_BOT)
            message = MessageReceived(
                agent=room.default,
                text=Text.of(text),
                conversation=room.conversation,
                private=room.conversation == PRIVATE,
                origin=MessageOrigin(place, 1),
            )
            return f"r{caller.log.append(AppendRequest([message], f'telegram/{OWNER}'))[0].seq}"

    def ask(self, place, script):
        """Have the agent there run a script, and return the last post."""
        self.on(phrase := f"Turn {len(records(self))}.", script)
        self.write(place, phrase)
        self.work()
        return self.posts()[-1][1]

    @contextmanager
    def run_in(self, place, agent="ada"):
        """Yield the caller that a tool has, in the run of a new message."""
        with open_caller(self.instance, agent, self.write(place, "Hello.")) as caller:
            yield caller

    def posts(self):
        """Each Telegram post: its place, its text and its task."""
        with self.caller() as caller:
            queued = (record.event for record in records(self, "telegram.queued"))
            return [(each.place, "".join(read_strings(caller.log, each.texts)), each.task) for each in queued]

    def remembered(self):
        """Each post in a conversation: its session and its text."""
        with self.caller() as caller:
            posted = (record.event for record in records(self, "message.posted"))
            return [(f"{each.agent}@{each.conversation}", *read_strings(caller.log, [each.text])) for each in posted]
