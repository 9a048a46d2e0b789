from fleetlog.events.rules.chat.posts import post_to
from fleetlog.events.telegram import ChatAddress, MessageOrigin, TelegramPostQueued
from fleetlog.events.text import Text

TOPIC = ChatAddress(-100, thread=11)


def test_a_post_to_a_chat_answers_no_message():
    assert post_to(TOPIC, "Done: ", Text.of("T-1")) == [
        TelegramPostQueued(place=TOPIC, texts=(Text.of("Done: "), Text.of("T-1")))
    ]


def test_a_post_to_a_message_replies_to_it_and_is_signed_where_agents_share_the_topic():
    assert post_to(MessageOrigin(TOPIC, message=7, signed=True), "Hello", agent="ada") == [
        TelegramPostQueued(place=TOPIC, texts=(Text.of("Hello"),), agent="ada", signed=True, reply_to=7)
    ]


def test_nothing_is_posted_without_a_destination():
    assert post_to(None, "Hello") == []
