"""What a watcher hears when deltas reach the relay late, or never."""

import asyncio
import socket
from itertools import permutations

import msgspec
import pytest

from fleetlog.actors.runtime.relay import LiveRelay
from fleetlog.events.live import Signal, TextDelta, TextDeltaPosition
from fleetlog.events.log.masking import SecretMasker

SECRET = "hunter2-hunter2"
ENDS = None


def heard(*arrivals):
    """Each is a block, an ordinal and a text, or the run's end."""

    async def watch():
        relay, (near, far) = LiveRelay(SecretMasker([SECRET]), 0), socket.socketpair()
        serving = asyncio.create_task(relay.serve(*await asyncio.open_connection(sock=near)))
        reader, writer = await asyncio.open_connection(sock=far)
        await reader.readline()
        for arrival in arrivals:
            if arrival is ENDS:
                relay.forget("R-1")
            else:
                relay.delta(TextDelta("R-1", arrival[0], arrival[2]), TextDeltaPosition(*arrival[1]))
        writer.write_eof()
        lines = (await reader.read()).splitlines()
        writer.close()
        await serving
        return [msgspec.json.decode(line, type=Signal) for line in lines]

    return [(delta.block, delta.text) for delta in asyncio.run(watch())]


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_deltas_are_masked_and_passed_on_in_the_order_of_their_writing(order):
    texts = ["It is hunter2", "-hunter2", ", I think."]
    said = "".join(text for _, text in heard(*((0, (1, number), texts[number]) for number in order)))
    assert said == SecretMasker([SECRET]).mask("".join(texts))
    assert "hunter2" not in said


def test_a_block_that_lost_a_delta_is_silent_and_the_next_is_heard():
    assert heard((0, (1, 1), "-hunter2."), (1, (2, 0), "Done.")) == [(1, "Done.")]


def test_a_delta_that_comes_after_its_block_or_its_run_is_dropped():
    assert heard((1, (2, 0), "One."), (0, (1, 0), "Late."), (1, (2, 1), "Two.")) == [(1, "One."), (1, "Two.")]
    assert heard(ENDS, (0, (1, 0), "Late.")) == []


def test_a_run_that_counts_its_blocks_anew_is_heard():
    assert heard((1, (1, 0), "One."), (0, (2, 0), "Two.")) == [(1, "One."), (0, "Two.")]
