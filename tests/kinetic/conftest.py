import pytest
from sdestudy.workers.batch import run_batch
from sdestudy.workers.registry import family_of, find_estimator


@pytest.fixture(scope="session")
def paths_of():
    """(replication, frame, particle, variable)"""

    def simulate(point, replications=1, **options):
        return (
            family_of(point.model).simulate(point, range(replications), **options).held().as_array()
        )

    return simulate


@pytest.fixture(scope="session")
def estimates_of():
    def estimate(point, replications, names=("complete", "partial")):
        chosen = range(replications) if isinstance(replications, int) else replications
        return run_batch(point, [find_estimator(name, point.model) for name in names], chosen)

    return estimate
