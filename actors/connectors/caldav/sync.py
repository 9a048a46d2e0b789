"""One round: record what changed on the server, merge that into the board, and write what changed on the board."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from uuid import uuid4

from fleetlog.actors.connectors.caldav.api import CalDavClient
from fleetlog.actors.connectors.caldav.lists import ListCollections, apart
from fleetlog.actors.connectors.caldav.reading import parsed, sighting, todo_from
from fleetlog.actors.connectors.caldav.writing import blank, patch
from fleetlog.actors.connectors.shared.errors import Overtaken
from fleetlog.actors.operations.caller import Caller
from fleetlog.actors.operations.principal import OPERATOR
from fleetlog.actors.operations.scheduler_state import fold_scheduler_state
from fleetlog.actors.runtime.consumer import Consumer
from fleetlog.events.log.protocol import string, strings
from fleetlog.events.rules.caldav.merge import ItemMerger
from fleetlog.events.rules.caldav.mirror import CalDavMirror, SyncedItem, differing, synced_lists
from fleetlog.events.rules.caldav.removals import collection_of, departures, missing, moves
from fleetlog.events.rules.caldav.writes import PendingItemWrite, writes
from fleetlog.events.rules.tasks.board import BoardWithHistory
from fleetlog.events.text import Text, brief
from fleetlog.events.twodo import ItemDropped, ItemWriting, ItemWritten, Todo

_PASSES = 3  # a write that the phone overtook is merged and tried again
_UNKNOWN = "?"  # equals no etag, so the item is read again


class CalDavSync:
    """Carries changes both ways between the board and the server, a round at a time."""

    def __init__(self, caller: Caller, consumer: Consumer, server: CalDavClient) -> None:
        self._caller = caller
        self._consumer = consumer
        self._server = server
        self._lists = ListCollections(caller, server)
        self._board = consumer.folds.add(BoardWithHistory())
        self._scheduler = fold_scheduler_state(consumer.folds, self._board)
        self._mirror = consumer.folds.add(CalDavMirror())

    def unsent(self) -> list[PendingItemWrite]:
        return writes(self._mirror, self._board, synced_lists(self._caller.settings))

    def round(self) -> list[str]:
        """Returns why some lists or tasks are not level."""
        for _ in range(_PASSES):
            problems = list[str]()
            self._read(problems)
            self._merge(problems)
            if self._write_all(problems):
                break
        return problems + strings(
            self._caller.log, (link.problem for link in self._mirror.links.values() if link.problem)
        )

    @property
    def _is_stopping(self) -> bool:
        return self._consumer.control.stopping_since is not None

    @property
    def _listing(self) -> dict[str, dict[str, str]]:
        """A collection that cannot be read counts as unchanged."""
        listing = self._lists.etags | {url: dict[str, str]() for url in self._lists.unread}
        for item, link in self._mirror.links.items():
            if (url := collection_of(item)) in self._lists.unread:
                listing[url][item] = link.etag or ""
        return listing

    def _read(self, problems: list[str]) -> None:
        links = self._mirror.links
        linked = set(map(collection_of, links))
        self._lists.read(linked, problems)
        if any(link.task and link.etag for link in missing(self._mirror, self._listing)):
            # Lists are read one after another, so an item that moves meanwhile can be in neither.
            self._lists.read(linked, [], afresh=True)
        for name, collection in self._lists.collections.items():
            for item, etag in self._lists.etags[collection.url].items():
                link = links.get(item) or SyncedItem(item)
                if self._is_stopping:
                    return
                if link.etag != etag or (link.seen and link.seen.list != name):
                    with apart(f"{item.rpartition('/')[2]} in {name}", problems), suppress(Overtaken):
                        # Should it change before it is fetched, the older etag makes any write fail.
                        seen = sighting(self._caller, item, etag, self._server.get(item), name, link.taken)
                        self._consumer.record([seen])

    def _merge(self, problems: list[str]) -> None:
        caller, decide, mirror, listing = self._caller, self._consumer.decide, self._mirror, self._listing
        self._consumer.folds.catch_up()
        if self._is_stopping:
            return  # with items unread, a move would look like a deletion
        decide(lambda: moves(mirror, listing))
        decide(lambda: departures(mirror, self._board, self._scheduler.control, listing))
        merge = ItemMerger(
            scheduler=self._scheduler,
            board=self._board,
            mirror=mirror,
            now=caller.now(),
            project=str(caller.instance.root),
            person=OPERATOR,
            join=self._joined,
        )
        # Known tasks go first, while the completed copy of one that repeats is still new.
        for link in sorted((link for link in mirror.links.values() if link.has_news), key=lambda link: not link.task):
            assert link.seen
            with apart(f'"{brief(string(caller.log, link.seen.title), 60)}" in {link.seen.list}', problems):
                decide(partial(merge.take, link))

    def _joined(self, parts: Sequence[Text]) -> Text:
        return Text.of("".join(part.said if part.body else string(self._caller.log, part) for part in parts))

    def _write_all(self, problems: list[str]) -> bool:
        """False if the server must be read again."""
        is_level = True
        for write in self.unsent():
            is_unread = write.link and collection_of(write.link.item) in self._lists.unread
            if self._is_stopping or is_unread or (write.todo and write.todo.list not in self._lists.collections):
                continue
            with apart(write.task, problems):
                try:
                    is_level &= self._write(write)
                except Overtaken:
                    is_level = False
                    problems.append(f"{write.task} keeps changing on the server. It is tried again at the next poll.")
        return is_level

    def _write(self, write: PendingItemWrite) -> bool:
        link, todo = write.link, write.todo
        if not todo:
            assert link
            self._intend(link, ItemWriting(item=link.item, task=write.task, uid=link.uid))
            if link.etag:
                self._server.delete(link.item, link.etag)
            self._consumer.record([ItemDropped(item=link.item)])
            return True
        home = self._lists.collections[todo.list].url
        if link and link.shown and link.shown.list != todo.list:
            # It is one step on the server, and the next reading finds the item by its UID.
            self._server.move(link.item, home)
            return False
        uid = str(uuid4())
        link = link or SyncedItem(f"{home}{uid}.ics", uid)
        self._put(write.task, link, todo)
        return collection_of(link.item) == home

    def _put(self, task: str, link: SyncedItem, todo: Todo) -> None:
        caller = self._caller
        if link.shown:
            (calendar, vtodo), fields = parsed(self._server.get(link.item)), differing(todo, link.shown)
            if vtodo is None:
                raise Overtaken
        else:
            calendar, vtodo = blank(link.uid, caller.now())
            fields = differing(todo, Todo(list=todo.list, title=Text.of("")))
        patch(caller, vtodo, todo, fields)
        reads_as = todo_from(caller, vtodo, link.seen.list if link.seen else todo.list, todo)
        self._intend(link, ItemWriting(item=link.item, task=task, uid=link.uid, todo=todo, reads_as=reads_as))
        etag = self._server.put(link.item, calendar.to_ical().decode(), link.etag)
        self._consumer.record([ItemWritten(item=link.item, etag=etag or _UNKNOWN)])

    def _intend(self, link: SyncedItem, intent: ItemWriting) -> None:
        # A write that keeps failing must not fill the log.
        if not link.writing or link.writing.todo != intent.todo:
            self._consumer.record([intent])
