"""Where things go wrong, and the log that each simulated actor sees."""

from collections import Counter


class Crash(BaseException):
    """Nothing in an actor catches this, as nothing catches a kill."""


class Faults:
    """At each named point, the seed decides: go on, crash, or let the rest of the world act first."""

    def __init__(self, random, meanwhile):
        self.random, self.meanwhile = random, meanwhile
        self.crashes, self.delays = random.choice([0, 0.01, 0.04]), random.choice([0, 0.1, 0.3])
        self.seen = Counter()
        self._is_delaying = False

    def stop(self):
        self.crashes = self.delays = 0

    def at(self, point, actor):
        if self.random.random() < self.delays and not self._is_delaying and not point.startswith("service"):
            self.seen[f"delay {point}"] += 1
            self._is_delaying = True
            try:
                self.meanwhile()
            finally:
                self._is_delaying = False
        if self.random.random() < self.crashes * (4 if point.startswith("service") else 1):
            self.seen[f"crash {point}"] += 1
            actor.is_dead = True
            raise Crash(point)


class FaultyLog:
    """The real log, with a fault point on each side of an append."""

    def __init__(self, actor, log, faults):
        self._actor, self._log, self._faults = actor, log, faults

    def __getattr__(self, name):
        return getattr(self._log, name)

    def append(self, append):
        self._faults.at("append.before", self._actor)
        records = self._log.append(append)
        self._faults.at("append.after", self._actor)
        return records
