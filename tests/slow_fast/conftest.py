import numpy as np
import pytest
import xarray as xr
from sdestudy.pipeline.study import Study
from sdestudy.workers.batch import path_blocks


@pytest.fixture(scope="session")
def make_study():
    """The paper's first example at a small size, with any model key, table or design changed."""

    def make(**changes):
        model = {"family": "slow-fast", "c": "theta*sin(x)*y**2", "sigma": 1, "f": "-y", "tau2": 1}
        for key in ("c", "sigma", "f", "tau1", "tau2", "d", "h1", "g", "h2"):
            if key in changes:
                model[key] = changes.pop(key)
        fields = {"parameters": {"theta": 1.0}, "initial": {"x": 1, "y": 1}, "replications": 100}
        fields |= {key: changes.pop(key) for key in list(changes) if key in Study.model_fields}
        design = {"T": 1.0, "n": 2000, "epsilon": 0.01, "delta": 0.05} | changes
        return Study(seed=1, model=model, design=design, **fields)

    return make


@pytest.fixture(scope="session")
def make_point(make_study):
    return lambda **changes: make_study(**changes).expand()[0]


@pytest.fixture(scope="session")
def simulate():
    """The times, and the paths as (replication, frame, variable)."""

    def paths(point, replications):
        whole = xr.concat(list(path_blocks(point, range(replications))), "t")
        parts = [whole[name].values.reshape(replications, whole.sizes["t"], -1) for name in "xy"]
        return whole["t"].values, np.concatenate(parts, axis=-1)

    return paths


@pytest.fixture(scope="session")
def reference():
    """Tables 1 to 3: an independent rerun of 10,240 replications, and the limit sds."""
    return [
        # table, theta, epsilon, estimator, mean, sd, limit sd
        (1, 2.0, 0.1, "mle", 2.0026, 0.4073, 0.381456),
        (1, 1.0, 0.1, "mle", 0.9775, 0.4189, 0.390986),
        (1, 0.1, 0.1, "mle", 0.0498, 0.4678, 0.428222),
        (2, 1.0, 0.1, "mle", 0.9818, 0.2925, 0.276469),
        (2, 1.0, 0.1, "quasi-mle", 0.9661, 0.4176, 0.390986),
        (2, 1.0, 0.01, "mle", 0.9986, 0.0878, 0.087427),
        (2, 1.0, 0.01, "quasi-mle", 0.9996, 0.1216, 0.123641),
        (3, 1.0, 0.1, "mle", 0.9899, 0.1472, 0.139281),
        (3, 1.0, 0.1, "quasi-mle", 0.9571, 0.2999, 0.278562),
        (3, 1.0, 0.01, "mle", 0.9984, 0.0453, 0.044045),
        (3, 1.0, 0.01, "quasi-mle", 0.9954, 0.0880, 0.088089),
    ]
