"""Follows the server's events, to learn when a node's allocations have changed."""

import json
import logging
import queue
import threading
import time
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any, NamedTuple

from billet_client.api.default import get_allocations
from billet_client.models import AllocationSpec, Move, MoveEnd, Release, StandbyChange

from server import RETRY_DELAY_S, SERVER_ERRORS, Listing, Refused, Server, parsed

MAX_WAITING_EVENTS = 1000

log = logging.getLogger("agent")


class Event(NamedTuple):
    revision: int
    # None if the changes up to this revision were missed. They stay plain JSON until their kind is
    # known, since the generated `Commit` refuses a whole event for one change of a newer kind.
    changes: list[Any] | None


class Gone(Exception):
    """The server can no longer send the next revision."""


def concerns(change: Any, node: str, workloads: set[str]) -> bool:
    """Whether the change brings a replica to the node, or touches a workload that is there."""
    match change:
        case {"allocate": body}:
            allocation = AllocationSpec.from_dict(body)
            return node in (allocation.node, allocation.standby)
        case {"move": body}:
            move = Move.from_dict(body)
            return node in (move.to, move.standby) or move.workload in workloads
        case {"set_standby": body} | {"fail_over": body}:
            standby = StandbyChange.from_dict(body)
            return node == standby.standby or standby.workload in workloads
        case {"end_move": body}:
            return MoveEnd.from_dict(body).workload in workloads
        case {"release": body}:
            return Release.from_dict(body).workload in workloads
        case {"remove_workload": name}:
            return name in workloads
        case _:
            return False


class Follower(threading.Thread):
    """A thread that reads the event stream, and reconnects whenever it ends."""

    def __init__(self, server: Server) -> None:
        super().__init__(daemon=True)
        self.server = server
        self.events: queue.Queue[Event] = queue.Queue(MAX_WAITING_EVENTS)

    def wait_for_change(self, listing: Listing, timeout_s: float) -> bool:
        """Waits for an event that makes the listing stale. Returns False if none comes in time."""
        if not self.is_alive():
            raise RuntimeError("the thread that follows events has crashed")
        workloads = {replica.workload for replica in listing.allocations}
        deadline = time.monotonic() + timeout_s
        while (left_s := deadline - time.monotonic()) > 0:
            try:
                revision, changes = self.events.get(timeout=left_s)
            except queue.Empty:
                break
            if revision <= listing.revision:
                continue
            if changes is None or any(
                concerns(change, self.server.node, workloads) for change in changes
            ):
                self.server.note_revision(revision)
                return True
        return False

    def run(self) -> None:
        revision: int | None = None
        while True:
            try:
                if revision is None:
                    revision = self.current_revision()
                    self.events.put(Event(revision, None))
                for event in self.stream(revision):
                    self.events.put(event)
                    revision = event.revision
            except Gone as gone:
                log.warning("starting over after %s", gone)
                revision = None
            except SERVER_ERRORS as error:
                log.warning("cannot follow events, and will try again: %s", error)
            time.sleep(RETRY_DELAY_S)

    def current_revision(self) -> int:
        page = parsed(get_allocations.sync_detailed(client=self.server.client, limit=1))
        return page.revision

    def stream(self, after: int) -> Iterator[Event]:
        # The generated `get_events` waits for the whole body, and this one does not end.
        http = self.server.client.get_httpx_client()
        with http.stream("GET", "/v1/events", params={"after": after}) as response:
            if response.status_code == HTTPStatus.GONE:
                raise Gone(f"status 410: {response.read().decode()}")
            if response.status_code != HTTPStatus.OK:
                raise Refused(response.read().decode())
            log.info("following events after revision %d", after)
            is_error = False
            for line in lines_of(response.iter_bytes()):
                field, _, value = line.partition(": ")
                if field == "event":
                    is_error = value == "error"
                elif field == "data" and is_error:
                    raise Gone(f"an error event: {value}")
                elif field == "data":
                    commit = json.loads(value)
                    yield Event(commit["revision"], commit["changes"])


def lines_of(chunks: Iterator[bytes]) -> Iterator[str]:
    """Splits at line feeds only. httpx also splits at U+2028, which a label may hold."""
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        for line in lines:
            yield line.decode()
