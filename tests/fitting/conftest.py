import numpy as np
import pandas as pd
import pytest

# In pixels and seconds, at 25 frames a second.
TRUTH = {"gamma": 3.0, "kappa": 2.0, "alpha": 1.5, "sigma": 120.0, "noise": 0.4}
STEP, SUBSTEPS = 0.04, 10


def tracker_table(seed, *, tracks=40, frames=200, missing=0.1, scales=None, **changes):
    """What a tracker would save, from a scheme that shares no code with the product.

    Particles enter and leave, frames are lost, positions have error, and the rows are shuffled.
    `scales(generator, shape)` multiplies each frame's noise.
    """
    truth, random, h = TRUTH | changes, np.random.default_rng(seed), STEP / SUBSTEPS
    first = random.integers(0, frames // 2, tracks) * (np.arange(tracks) > 2)
    last = first + random.integers(frames // 8, frames // 2, tracks)
    x, v = random.normal(150, 60, (tracks, 2)), random.normal(0, 50, (tracks, 2))

    def drift(x, v, present):
        pull = truth["alpha"] * (x - x[present].mean(axis=0))
        return -truth["gamma"] * v - truth["kappa"] * x - pull

    rows = []
    for frame in range(last.max() + 1):
        present = (first <= frame) & (frame <= last)
        seen = np.flatnonzero(present & (random.random(tracks) > missing))
        error = truth["noise"] * random.normal(size=(len(seen), 2))
        rows.append(np.column_stack([seen, np.full(len(seen), frame), x[seen] + error]))
        size = truth["sigma"] * (scales(random, (tracks, 1)) if scales else 1)
        kicks, areas = size * np.sqrt(h) * random.normal(size=(2, SUBSTEPS, tracks, 2))
        for kick, area in zip(kicks, areas, strict=True) if present.any() else ():
            # Heun's method, with the noise's time integral.
            slope = drift(x, v, present)
            ahead = v + h * slope + kick
            next_v = v + h * (slope + drift(x + h * v, ahead, present)) / 2 + kick
            next_x = x + h * ((v + next_v) / 2 + area / np.sqrt(12))
            x, v = np.where(present[:, None], next_x, x), np.where(present[:, None], next_v, v)
    table = pd.DataFrame(
        random.permutation(np.vstack(rows)), columns=["particle", "frame", "x", "y"]
    )
    return table.astype({"particle": int, "frame": int})


@pytest.fixture(scope="session")
def tracker():
    return tracker_table


@pytest.fixture(scope="session")
def truth():
    return pd.Series(TRUTH)
