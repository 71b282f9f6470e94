from collections.abc import Iterator
from pathlib import Path

import pytest

from cluster import Cluster


@pytest.fixture
def cluster(tmp_path: Path) -> Iterator[Cluster]:
    """A cluster with the one node `a`, whose agent is following events."""
    cluster = Cluster(tmp_path)
    try:
        cluster.add_node("a")
        cluster.start_agent("a").wait_for_log("following events")
        yield cluster
    finally:
        cluster.close()
