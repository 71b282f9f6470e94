"""Runs a local process for each replica that Billet places on one node.

The agent reconciles: it compares the server's allocations with the runs in its state folder, and
starts, stops and reports until they agree. Events only tell it when to list the allocations again.
So a restart, a missed event and a lost reply all heal in the same way.
"""

import argparse
import fcntl
import logging
import shutil
import signal
import sys
import time
from pathlib import Path

from events import Follower
from runs import Replica, Run, RunFolder, State
from server import RETRY_DELAY_S, SERVER_ERRORS, Allocation, Listing, Server

# How often the agent looks at its own processes. That asks nothing of the server.
POLL_INTERVAL_S = 0.1

log = logging.getLogger("agent")


class Agent:
    def __init__(
        self, server: Server, runs: RunFolder, command: list[str], restart_delay_s: float
    ) -> None:
        self.server = server
        self.node = server.node
        self.runs = runs
        self.command = command
        self.restart_delay_s = restart_delay_s

    def run_forever(self) -> None:
        follower = Follower(self.server)
        follower.start()
        listing: Listing | None = None
        while True:
            try:
                if listing is None:
                    listing = self.server.list_allocations()
                has_reported = self.reconcile(listing)
                has_changed = follower.wait_for_change(listing, POLL_INTERVAL_S)
                if has_reported or has_changed:
                    listing = None
            except SERVER_ERRORS as error:
                # A report may have been recorded although its reply was lost. The next listing
                # shows whether it is still due.
                log.warning("cannot reconcile, and will try again: %s", error)
                listing = None
                time.sleep(RETRY_DELAY_S)

    def reconcile(self, listing: Listing) -> bool:
        """Stops, starts and reports, in that order. Returns whether it reported anything."""
        allocations = listing.allocations
        stopping: set[Replica] = set()
        for run in self.runs.current():
            if self.is_wanted(run, allocations.get(run.replica)):
                continue
            if run.state() is State.RUNNING:
                run.stop()
                stopping.add(run.replica)
            else:
                self.runs.retire(run)

        # A replica that is placed here again starts only after its earlier process has ended.
        ours = [
            allocation for replica, allocation in allocations.items() if replica not in stopping
        ]
        for allocation in ours:
            if allocation.node == self.node:
                self.ensure_started(allocation)

        has_reported = False
        for allocation in ours:
            if self.report(allocation):
                has_reported = True
        return has_reported

    def is_wanted(self, run: Run, allocation: Allocation | None) -> bool:
        if allocation is None or run.is_stopping():
            return False
        if allocation.migrating_from == self.node:
            return True
        # Another `placed_at` means another placement under the same name, such as a job that was
        # deleted and declared again. A replica that is back after a failed move has none.
        return allocation.node == self.node and allocation.placed_at in (None, run.placed_at)

    def ensure_started(self, allocation: Allocation) -> None:
        run = self.runs.find(allocation.replica)
        if run is None:
            run = self.runs.create(allocation.replica, allocation.placed_at)
        if run.state() is State.NEW:
            run.start(self.command, allocation.environment)

    def report(self, allocation: Allocation) -> bool:
        """Sends the report that is due for the replica. Returns False if none is."""
        if allocation.new_standby == self.node:
            # A process has no data to copy, so this node can stand by at once.
            self.server.report_migration(allocation, success=True)
            return True
        run = self.runs.find(allocation.replica)
        if run is None:
            return False

        is_arriving = allocation.node == self.node and allocation.migrating_from is not None
        if run.state() is State.RUNNING:
            if is_arriving and run.is_ready():
                self.server.report_migration(allocation, success=True)
                return True
            return False

        ending = run.ending()
        has_succeeded = ending is not None and ending.status == 0
        if is_arriving and not (allocation.is_batch and has_succeeded):
            self.server.report_migration(allocation, success=False)
        elif ending is None:
            # The process was lost, as in a reboot. Billet is to place the replica again.
            self.server.report_retry(allocation)
        elif allocation.is_batch:
            self.server.report_finish(allocation, has_succeeded, ending.duration_s)
        elif time.time() >= ending.at + self.restart_delay_s:
            self.server.report_retry(allocation)
        else:
            return False
        return True


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default="http://127.0.0.1:7373", metavar="URL")
    parser.add_argument("--node", required=True, help="this node's name in Billet")
    parser.add_argument("--state", required=True, type=Path, help="a folder for the agent's state")
    parser.add_argument("--token-file", type=Path, help="a token with the roles read and report")
    parser.add_argument(
        "--restart-delay",
        type=float,
        default=5.0,
        metavar="SECONDS",
        help="how long a service that has exited waits to be placed again (default: 5)",
    )
    parser.add_argument("command", nargs="+", help="what to run for each replica, after --")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    if shutil.which(arguments.command[0]) is None:
        sys.exit(f"{arguments.command[0]}: no such program")
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("httpx").setLevel(logging.WARNING)
    # The agent may end at any point, so Ctrl-C needs no handler. Its replicas go on running.
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    state = arguments.state.resolve()
    state.mkdir(parents=True, exist_ok=True)
    with (state / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            sys.exit(f"another agent is using {state}")
        token = arguments.token_file.read_text().strip() if arguments.token_file else None
        server = Server(arguments.server, token, arguments.node, state / "revision")
        Agent(server, RunFolder(state), arguments.command, arguments.restart_delay).run_forever()


if __name__ == "__main__":
    main()
