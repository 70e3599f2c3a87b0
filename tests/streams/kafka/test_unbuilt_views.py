"""On Kafka, views that no worker has built are served only while the log is empty."""

from pathlib import Path

import pytest

from daypack import Unavailable
from daypack.specs import study
from tests.support.events import gaps
from tests.support.waiting import wait_until


@pytest.mark.slow
def test_an_empty_namespace_is_served_without_a_worker_until_its_first_event(cluster):
    cluster.settings["wait_s"] = 1
    api = cluster.serve()
    assert api.get("ada").json()["open_gaps"] == []
    with cluster.open() as publisher:
        publisher.publish(gaps("ada", 2))
        assert api.get("ada").status_code == 503  # Sooner than the builder would ask for the log's end by itself.
    assert api.status_of("/readyz") == 503
    wait_until(lambda: "no worker is running" in api.get("ada").json()["detail"], "the cause")

    cluster.worker()
    assert len(api.wait_until_ready().get("ada").json()["open_gaps"]) == 2


@pytest.mark.slow
def test_a_builder_says_that_the_workers_run_another_version_of_its_spec(cluster):
    edited = cluster.folder / "edited.py"
    edited.write_text(Path(study.__file__).read_text().replace("show=6", "show=5"))
    cluster.worker()
    api = cluster.builder(spec=edited, wait_s=0.2).wait_until_ready()
    with cluster.open() as pack:
        pack.packet("ada", after=pack.publish(gaps("ada", 2)).position)
        cause = f"Workers are running another version of it ({pack.backend.generation})"
    api.process.wait_for_log(cause)
    refusal = api.get("ada")
    assert (refusal.status_code, api.status_of("/readyz")) == (503, 503)
    assert cause in refusal.json()["detail"]


@pytest.mark.slow
def test_views_that_were_built_from_an_empty_log_are_not_served_once_it_has_events(cluster):
    with cluster.open() as pack:
        assert cluster.run("replay").returncode == 0
        assert pack.packet("ada").data["open_gaps"] == []
    with cluster.open(wait_s=1) as pack:
        pack.publish(gaps("ada", 2))
        with pytest.raises(Unavailable, match="worker"):
            pack.packet("ada")
        wait_until(lambda: not pack.backend.ready(), "the builder to be unready")
