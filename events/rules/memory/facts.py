"""Which facts hold, who may supersede one, and what kind a new one is."""

import re

from msgspec import Struct, field

from fleetlog.events.errors import Refused
from fleetlog.events.event import Record
from fleetlog.events.facts import FACTS, FactRetracted, FactWritten
from fleetlog.events.rules.parsing.ids import normalise_id

_CUES = {
    "decision": r"decid\w*|decision|cho(?:se|sen|ose|ice)|settled on|going with|instead of|trade-?offs?|adopt\w*",
    "preference": r"prefer\w*|likes?|dislikes?|wants?|favou?rite|rather",
    "convention": r"conventions?|always|never|must|naming|named|style|rules?",
    "learning": r"learn\w*|lessons?|bugs?|turn(?:s|ed) out|root cause|gotcha|fix\w*|fail\w*|mistakes?",
    "pattern": r"patterns?|approach|template|recipe|idiom",
    "research": r"research\w*|benchmark\w*|compar\w*|survey\w*|investigat\w*|evaluat\w*",
}


class FactsState(Struct):
    """The owner of every fact, and which facts were superseded or retracted."""

    written: int = 0
    owners: dict[str, str | None] = field(default_factory=dict)
    replaced: dict[str, str | None] = field(default_factory=dict)  # by which fact; None if it was retracted

    streams = (FACTS,)

    def apply(self, record: Record) -> None:
        match record.event:
            case FactWritten(fact=fact, agent=agent, supersedes=supersedes):
                self.written += 1
                self.owners[fact] = agent
                if supersedes:
                    self.replaced[supersedes] = fact
            case FactRetracted(fact=fact, restores=restores):
                self.replaced[fact] = None
                self.replaced.pop(restores or "", None)

    @property
    def next_id(self) -> str:
        return f"F-{self.written + 1}"

    def current(self, typed: str) -> str:
        """Return the id of the fact that was typed, or refuse one that is unknown, superseded or retracted."""
        if (fact := normalise_id("F", typed)) not in self.owners:
            raise Refused(f"There is no fact {typed[:40]!r}. `fleetlog vault list` shows them.")
        if fact in self.replaced:
            newer = self.replaced[fact]
            raise Refused(f"{fact} is superseded by {newer}. Use that one." if newer else f"{fact} was retracted.")
        return fact


def normalise_category(typed: str) -> str:
    """Normalise a typed category: lower case, and singular if it is a built-in one."""
    name = typed.strip().lower()
    return name.removesuffix("s") if name.removesuffix("s") in _CUES else name


def classify(text: str) -> str:
    """Guess a fact's category from English cue words, or return "knowledge" if it has none."""
    counts = {name: len(re.findall(rf"\b(?:{cues})\b", text, re.IGNORECASE)) for name, cues in _CUES.items()}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else "knowledge"


def title_of(content: str) -> str:
    """Make a title from the first line of a fact.

    Mask its secrets first, since a secret that is cut in half would no longer be recognised.
    """
    return content.strip().partition("\n")[0][:80]
