"""Transient signals. The log actor relays them to whoever watches; they are never stored, and no rule reads them."""

from typing import NamedTuple

from msgspec import Struct


class TextDelta(Struct, frozen=True, tag="delta"):
    """More of a text block that is still being written."""

    run: str
    block: int  # how many whole blocks the run had written before this one
    text: str
    whole: bool = False  # it is all of the block so far, for a watcher that came late


class DeltaPosition(NamedTuple):
    """Where a delta stands among those of its run. Ray may deliver them in any order."""

    series: int  # grows with each block that the run begins
    number: int  # from 0, in its series


class AppendSignal(Struct, frozen=True, tag="appended"):
    seq: int


Signal = TextDelta | AppendSignal
