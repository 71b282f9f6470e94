"""What the agent asks of Billet and reports to it, through the generated client."""

import json
import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import httpx
from billet_client import AuthenticatedClient
from billet_client.api.default import (
    get_allocations,
    get_workloads_name,
    post_migrations,
    post_outcomes,
)
from billet_client.models import AllocationSpec, Kind, MigrationReport, Outcome, Problem, Workload
from billet_client.types import UNSET, Response, Unset

from durable import write_durably
from runs import Replica

# The server sends a comment every 15 seconds on an idle event stream, so this suits that too.
TIMEOUT_S = 45
RETRY_DELAY_S = 1

log = logging.getLogger("agent")
Model = TypeVar("Model")


class Refused(Exception):
    """The server answered with an error."""


# A proxy's own error page is not JSON.
SERVER_ERRORS = (Refused, httpx.HTTPError, json.JSONDecodeError)


@dataclass(frozen=True)
class Allocation:
    """A replica that runs on this node, is leaving it, or has it as a standby."""

    replica: Replica
    node: str
    placed_at: str | None
    migrating_from: str | None
    # The node that is to report on a move in which only the standby changes.
    new_standby: str | None
    is_batch: bool
    environment: dict[str, str]


@dataclass(frozen=True)
class Listing:
    revision: int
    allocations: dict[Replica, Allocation]


def parsed(response: Response[Model | Problem]) -> Model:
    if isinstance(response.parsed, Problem):
        raise Refused(f"{response.status_code}: {response.parsed.detail}")
    if response.parsed is None:
        raise Refused(f"unexpected status {response.status_code}")
    return response.parsed


def describe(spec: AllocationSpec, workload: Workload) -> Allocation:
    replica = Replica(spec.workload, spec.replica or 0)
    environment = {
        "BILLET_WORKLOAD": replica.workload,
        "BILLET_REPLICA": str(replica.number),
        "BILLET_NODE": spec.node,
    }
    if not isinstance(workload.labels, Unset):
        for key, value in workload.labels.additional_properties.items():
            name = re.sub(r"[^A-Z0-9]", "_", key.upper())
            environment[f"BILLET_LABEL_{name}"] = value
    only_standby_moves = spec.migrating_from_standby and not spec.migrating_from
    return Allocation(
        replica=replica,
        node=spec.node,
        placed_at=spec.placed_at.isoformat() if spec.placed_at else None,
        migrating_from=spec.migrating_from or None,
        new_standby=spec.standby if only_standby_moves and spec.standby else None,
        is_batch=workload.kind == Kind.BATCH,
        environment=environment,
    )


class Server:
    """Billet, as one node's agent sees it."""

    def __init__(self, url: str, token: str | None, node: str, revision_file: Path) -> None:
        self.node = node
        # Most generated functions take only this class. A server without tokens accepts any token.
        self.client = AuthenticatedClient(
            base_url=url, token=token or "none", timeout=httpx.Timeout(TIMEOUT_S)
        )
        # The latest revision seen. Every read asks for at least this one, so that neither a server
        # that lags nor one with an empty store can make the agent stop a replica.
        self.revision_file = revision_file
        self.revision = int(revision_file.read_text()) if revision_file.exists() else 0

    def note_revision(self, revision: int) -> None:
        if revision > self.revision:
            write_durably(self.revision_file, str(revision))
            self.revision = revision

    def list_allocations(self) -> Listing:
        specs: list[AllocationSpec] = []
        revisions: list[int] = []
        after: str | Unset = UNSET
        while True:
            page = parsed(
                get_allocations.sync_detailed(
                    client=self.client, node=self.node, after=after, min_revision=self.revision
                )
            )
            self.note_revision(page.revision)
            revisions.append(page.revision)
            specs += page.allocations
            if not page.next_:
                break
            after = page.next_

        workloads = {name: self.workload(name) for name in {spec.workload for spec in specs}}
        allocations = {}
        for spec in specs:
            workload = workloads[spec.workload]
            # A workload with a source is run by another scheduler.
            if not workload.source:
                allocation = describe(spec, workload)
                allocations[allocation.replica] = allocation
        return Listing(revisions[0], allocations)

    def workload(self, name: str) -> Workload:
        return parsed(
            get_workloads_name.sync_detailed(name, client=self.client, min_revision=self.revision)
        )

    def report_migration(self, allocation: Allocation, success: bool) -> None:
        workload, number = allocation.replica
        # With the node given, a late report cannot end a later move.
        report = MigrationReport(
            workload=workload, replica=number, node=allocation.node, success=success
        )
        changed = parsed(post_migrations.sync_detailed(client=self.client, body=report))
        self.note_revision(changed.revision)
        log.info("reported the move of %s: success is %s", allocation.replica, success)

    def report_finish(self, allocation: Allocation, success: bool, duration_s: float) -> None:
        workload, number = allocation.replica
        outcome = Outcome(
            workload=workload, replica=number, node=self.node, success=success, duration=duration_s
        )
        self.send(outcome)
        log.info("reported the end of %s: success is %s", allocation.replica, success)

    def report_retry(self, allocation: Allocation) -> None:
        workload, number = allocation.replica
        outcome = Outcome(
            workload=workload, replica=number, node=self.node, success=False, retry=True
        )
        self.send(outcome)
        log.info("asked for %s to be placed again", allocation.replica)

    def send(self, outcome: Outcome) -> None:
        recorded = parsed(post_outcomes.sync_detailed(client=self.client, body=outcome))
        self.note_revision(recorded.revision)
