"""The agent starts, stops and moves replicas, and reports how they end."""

from cluster import Cluster
from live import wait_for
from proxy import Proxy


def test_a_replica_runs_from_its_placement_until_its_release(cluster: Cluster) -> None:
    mirrored = {"workload": "theirs", "node": "a", "requests": {"cpu": 1}}
    cluster.call("PUT", "/v1/sources/other/allocations", {"allocations": [mirrored]})
    labels = {"example.com/team": "shop", "note": "one\u2028line"}
    cluster.declare("shop/web", count=2, labels=labels)
    first = cluster.wait_for_start("shop/web/0")
    second = cluster.wait_for_start("shop/web/1")
    assert (first.node, first.team) == ("a", "shop")

    cluster.call("PATCH", "/v1/workloads/shop%2Fweb", {"count": 1})
    cluster.wait_until_gone(second)
    assert (cluster.folder / f"terminated-{second.pid}").exists()
    cluster.assert_undisturbed(first)

    cluster.call("DELETE", "/v1/workloads/shop%2Fweb")
    cluster.wait_until_gone(first)
    assert cluster.starts("theirs/0") == []


def test_a_job_reports_its_exit_status_and_a_service_is_placed_again(cluster: Cluster) -> None:
    cluster.end(cluster.run("good", kind="batch"), 0)
    cluster.end(cluster.run("bad", kind="batch"), 3)
    cluster.end(cluster.run("web"), 0)

    assert cluster.wait_for_outcome("good")
    assert not cluster.wait_for_outcome("bad")
    assert cluster.wait_for_start("web/0", nth=2).is_alive()
    assert len(cluster.starts("good/0")) == len(cluster.starts("bad/0")) == 1


def test_a_job_whose_process_cannot_start_fails_alone(cluster: Cluster) -> None:
    cluster.declare("odd", kind="batch", labels={"note": "no variable holds a \0"})
    assert not cluster.wait_for_outcome("odd")
    cluster.catch_up("a")


def test_a_new_placement_waits_for_the_old_process_to_end(cluster: Cluster) -> None:
    (cluster.folder / "stubborn").touch()
    old = cluster.run("web")
    cluster.call("DELETE", "/v1/workloads/web")
    cluster.declare("web")
    wait_for("SIGTERM", (cluster.folder / f"terminated-{old.pid}").exists)

    # The old process ignores SIGTERM, so this takes the grace period and a SIGKILL.
    new = cluster.wait_for_start("web/0", nth=2)
    assert new.is_alive()
    assert not old.is_alive()


def test_the_old_copy_runs_until_the_new_one_is_ready(cluster: Cluster) -> None:
    old = cluster.run("web")
    (cluster.folder / "slow-b").touch()
    cluster.add_node("b")
    cluster.start_agent("b")
    cluster.call("PATCH", "/v1/nodes/a", {"status": "draining"})
    new = cluster.wait_for_start("web/0", nth=2)

    # Both agents die in the middle of the move.
    for node in "ab":
        cluster.agents[node].stop()
        cluster.start_agent(node).wait_for_log("following events")
    cluster.catch_up("b")
    assert cluster.allocation("web")["migrating_from"] == "a"
    assert old.is_alive()

    (cluster.folder / "slow-b").unlink()
    cluster.wait_until_gone(old)
    assert "migrating_from" not in cluster.allocation("web")
    assert cluster.starts("web/0") == [old, new]
    assert new.node == "b"
    assert new.is_alive()


def test_a_failed_move_leaves_the_old_copy_running(cluster: Cluster) -> None:
    old = cluster.run("web")
    (cluster.folder / "broken-b").touch()
    cluster.add_node("b")
    cluster.start_agent("b")
    cluster.call("PATCH", "/v1/nodes/a", {"status": "draining"})
    wait_for("a failed move", lambda: "failed_moves" in cluster.allocation("web"))
    # The server tries again after its back-off.
    assert cluster.wait_for_start("web/0", nth=3).node == "b"
    assert old.is_alive()

    (cluster.folder / "broken-b").unlink()
    cluster.wait_until_gone(old)
    assert cluster.allocation("web")["node"] == "b"
    starts = cluster.starts("web/0")
    assert [start for start in starts if start.node == "a"] == [old]
    assert [start.node for start in starts if start.is_alive()] == ["b"]


def test_a_standby_runs_nothing_until_it_takes_over(cluster: Cluster) -> None:
    cluster.add_node("c")
    spec = {"requests": {"memory": "1Gi"}, "standby": {"reserves": ["memory"]}, "replace_after": 0}
    allocation = {"workload": "vm", "node": "a", "standby": "c"}
    body = {"workloads": [{"name": "vm"} | spec], "allocations": [allocation]}
    cluster.call("POST", "/v1/workloads", body)
    old = cluster.wait_for_start("vm/0")

    cluster.add_node("b")
    cluster.call("PATCH", "/v1/nodes/c", {"status": "draining"})
    wait_for("the standby's move", lambda: "migrating_from_standby" in cluster.allocation("vm"))
    cluster.start_agent("b")
    wait_for("its end", lambda: "migrating_from_standby" not in cluster.allocation("vm"))
    assert cluster.allocation("vm")["standby"] == "b"
    cluster.catch_up("b")
    cluster.assert_undisturbed(old)

    cluster.call("PATCH", "/v1/nodes/a", {"status": "down"})
    assert cluster.wait_for_start("vm/0", nth=2).node == "b"
    cluster.wait_until_gone(old)


def test_unknown_changes_short_pages_and_lost_replies_do_no_harm(cluster: Cluster) -> None:
    cluster.agents["a"].stop()
    with Proxy(cluster.server.url) as proxy:
        try:
            cluster.start_agent("a", proxy.url).wait_for_log("following events")
            web = cluster.run("web")
            cluster.end(cluster.run("api"), 1)
            api = cluster.wait_for_start("api/0", nth=2)

            # A second report of that exit would have released the new process too.
            cluster.assert_undisturbed(web)
            assert cluster.starts("api/0")[-1] == api
            assert api.is_alive()
            assert proxy.altered_events > 0
            assert proxy.lost_replies > 0
        finally:
            proxy.shutdown()
