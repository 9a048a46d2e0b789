"""Transient signals. The log actor relays them to whoever watches; they are never stored, and no rule reads them."""

from msgspec import Struct


class Delta(Struct, frozen=True, tag="delta"):
    """More of a text block that is still being written."""

    run: str
    block: int  # how many whole blocks the run had written before this one
    text: str
    whole: bool = False  # it is all of the block so far, for a watcher that came late


class Appended(Struct, frozen=True, tag="appended"):
    seq: int


Signal = Delta | Appended
