"""Whichever side restarts, no replica runs twice or is lost, and no outcome is lost."""

import os
import re
import signal

import pytest

from cluster import Cluster
from live import TIMEOUT_S, wait_for


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL], ids=["term", "kill"])
def test_an_agent_makes_up_for_the_time_it_was_away(
    cluster: Cluster, number: signal.Signals
) -> None:
    kept = cluster.run("kept")
    deleted = cluster.run("deleted")
    job = cluster.run("job", kind="batch")
    cluster.agents["a"].stop(number)

    cluster.end(job, 0)
    cluster.call("DELETE", "/v1/workloads/deleted")
    cluster.declare("added")
    cluster.start_agent("a")

    assert cluster.wait_for_outcome("job")
    cluster.wait_until_gone(deleted)
    cluster.assert_undisturbed(cluster.wait_for_start("added/0"))
    cluster.assert_undisturbed(kept)
    assert cluster.starts("job/0") == [job]


def test_an_agent_killed_while_starting_replicas_starts_each_once(cluster: Cluster) -> None:
    count = 0
    for _ in range(3):
        count += 3
        cluster.declare("web", count=count)
        # This line comes before the process, so the kill lands in or between the starts.
        cluster.agents["a"].wait_for_log(f"starting web/{count - 3}")
        cluster.agents["a"].stop()
        cluster.start_agent("a")

    starts = [cluster.wait_for_start(f"web/{number}") for number in range(count)]
    cluster.catch_up("a")
    for start in starts:
        assert cluster.starts(start.replica) == [start]
        assert start.is_alive()


def test_an_old_outcome_does_not_finish_a_new_job_of_the_same_name(cluster: Cluster) -> None:
    old = cluster.run("job", kind="batch")
    cluster.agents["a"].stop()
    cluster.end(old, 1)
    cluster.call("DELETE", "/v1/workloads/job")
    cluster.declare("job", kind="batch")
    cluster.start_agent("a")

    cluster.end(cluster.wait_for_start("job/0", nth=2), 0)
    assert cluster.wait_for_outcome("job")


def test_a_job_lost_with_its_supervisor_runs_again(cluster: Cluster) -> None:
    # This leaves what a reboot would: the state folder, and no process.
    lost = cluster.run("job", kind="batch")
    cluster.agents["a"].stop()
    os.kill(lost.supervisor_pid, signal.SIGKILL)
    cluster.wait_until_gone(lost)
    cluster.start_agent("a")

    cluster.end(cluster.wait_for_start("job/0", nth=2), 0)
    assert cluster.wait_for_outcome("job")


def test_no_process_id_is_kept_that_could_be_reused(cluster: Cluster) -> None:
    # An agent that restarts knows only its state folder. With no id in it, it has none to signal.
    web = cluster.run("web")
    cluster.agents["a"].stop()
    files = [path for path in (cluster.folder / "a").rglob("*") if path.is_file()]
    assert any(path.name == "run.json" for path in files)
    for path in files:
        words = re.findall(r"[\w.:+-]+", f"{path.stem} {path.read_text()}")
        assert not {str(web.pid), str(web.supervisor_pid)} & set(words), path

    cluster.call("DELETE", "/v1/workloads/web")
    cluster.start_agent("a")
    cluster.wait_until_gone(web)


def test_a_second_agent_on_the_same_state_is_refused(cluster: Cluster) -> None:
    second = cluster.start_agent("a")
    second.wait_for_log("another agent is using")
    assert second.process.wait(TIMEOUT_S) == 1


def test_a_job_that_ends_while_the_server_is_down_is_reported_later(cluster: Cluster) -> None:
    web = cluster.run("web")
    job = cluster.run("job", kind="batch")
    cluster.server.stop()
    cluster.end(job, 0)
    cluster.agents["a"].wait_for_log("cannot reconcile")
    cluster.start_server()

    assert cluster.wait_for_outcome("job")
    cluster.assert_undisturbed(web)
    assert cluster.starts("job/0") == [job]
    assert "starting over" not in cluster.agents["a"].log.read_text()


def test_an_agent_starts_over_after_a_compaction(cluster: Cluster) -> None:
    kept = cluster.run("kept")
    deleted = cluster.run("deleted")
    agent = cluster.agents["a"]
    agent.process.send_signal(signal.SIGSTOP)
    cluster.server.stop(signal.SIGTERM)
    cluster.start_server("--keep-events", "2")
    revision = cluster.call("DELETE", "/v1/workloads/deleted")["revision"]
    cluster.declare("added")

    def commit_and_see_if_compacted() -> bool:
        cluster.call("POST", "/v1/pause")
        cluster.call("POST", "/v1/resume")
        return cluster.http.get(f"/v1/events?after={revision}&follow=false").status_code == 410

    wait_for("a compaction", commit_and_see_if_compacted)
    agent.process.send_signal(signal.SIGCONT)

    agent.wait_for_log("starting over after status 410")
    cluster.wait_until_gone(deleted)
    cluster.wait_for_start("added/0")
    cluster.assert_undisturbed(kept)


def test_a_restore_brings_services_back_and_does_not_repeat_a_job(cluster: Cluster) -> None:
    kept = cluster.run("kept")
    deleted = cluster.run("deleted")
    job = cluster.run("job", kind="batch")
    backup = cluster.http.get("/v1/backup").raise_for_status().content

    cluster.end(job, 0)
    assert cluster.wait_for_outcome("job")
    cluster.call("DELETE", "/v1/workloads/deleted")
    cluster.wait_until_gone(deleted)
    added = cluster.run("added")
    cluster.http.post("/v1/restore?force=true", content=backup).raise_for_status()

    cluster.agents["a"].wait_for_log("starting over after an error event")
    cluster.wait_until_gone(added)
    assert cluster.wait_for_start("deleted/0", nth=2).is_alive()
    assert cluster.wait_for_outcome("job")
    cluster.assert_undisturbed(kept)
    assert cluster.starts("job/0") == [job]


def test_a_server_with_an_empty_store_stops_nothing(cluster: Cluster) -> None:
    web = cluster.run("web")
    cluster.agents["a"].stop()
    cluster.server.stop()
    cluster.start_server(store="empty")
    cluster.start_agent("a").wait_for_log("cannot reconcile.*from some other store")
    assert web.is_alive()

    cluster.server.stop()
    cluster.start_server()
    cluster.assert_undisturbed(web)
