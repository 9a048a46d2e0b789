"""Which facts hold, who may supersede one, and what kind a new one is."""

import re

from msgspec import Struct, field

from fleetlog.events.errors import Refused
from fleetlog.events.event import Record
from fleetlog.events.facts import FACTS, FactRetracted, FactWritten
from fleetlog.events.rules.parsing.ids import id_named

_CUES = {
    "decision": r"decid\w*|decision|cho(?:se|sen|ose|ice)|settled on|going with|instead of|trade-?offs?|adopt\w*",
    "preference": r"prefer\w*|likes?|dislikes?|wants?|favou?rite|rather",
    "convention": r"conventions?|always|never|must|naming|named|style|rules?",
    "learning": r"learn\w*|lessons?|bugs?|turn(?:s|ed) out|root cause|gotcha|fix\w*|fail\w*|mistakes?",
    "pattern": r"patterns?|approach|template|recipe|idiom",
    "research": r"research\w*|benchmark\w*|compar\w*|survey\w*|investigat\w*|evaluat\w*",
}


class Facts(Struct):
    written: int = 0
    owners: dict[str, str | None] = field(default_factory=dict)
    replaced: dict[str, str | None] = field(default_factory=dict)  # by which fact; None if it was retracted

    streams = (FACTS,)

    def apply(self, record: Record) -> None:
        match record.event:
            case FactWritten(fact=fact, agent=agent, supersedes=supersedes):
                self.written, self.owners[fact] = self.written + 1, agent
                if supersedes:
                    self.replaced[supersedes] = fact
            case FactRetracted(fact=fact, restores=restores):
                self.replaced[fact] = None
                self.replaced.pop(restores or "", None)

    @property
    def next_id(self) -> str:
        return f"F-{self.written + 1}"

    def current(self, typed: str) -> str:
        """The id of a fact that holds."""
        if (fact := id_named("F", typed)) not in self.owners:
            raise Refused(f"There is no fact {typed[:40]!r}. `fleetlog vault list` shows them.")
        if fact in self.replaced:
            newer = self.replaced[fact]
            raise Refused(f"{fact} is superseded by {newer}. Use that one." if newer else f"{fact} was retracted.")
        return fact


def category_named(typed: str) -> str:
    name = typed.strip().lower()
    return name.removesuffix("s") if name.removesuffix("s") in _CUES else name


def classify(text: str) -> str:
    """By English cue words, and "knowledge" where there is none."""
    counts = {name: len(re.findall(rf"\b(?:{cues})\b", text, re.IGNORECASE)) for name, cues in _CUES.items()}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else "knowledge"


def title_of(content: str) -> str:
    """For a fact that was given none. Its secrets must be masked first, since half of one would not be."""
    return content.strip().partition("\n")[0][:80]
