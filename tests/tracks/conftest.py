import numpy as np
import pandas as pd
import pytest
from sdestudy.storage.errors import DataError
from sdestudy.storage.tracks import ReadOptions, read_tracks


@pytest.fixture
def clean():
    """Two tracks in the plane at a step of 0.5, the second with a gap."""
    return pd.DataFrame(
        {
            "particle": [2, 2, 2, 2, 10, 10, 10],
            "t": [0.0, 0.5, 1.0, 1.5, 0.5, 1.0, 2.0],
            "x": [1.25, -2.5, 1234.5, 4.125, 5.75, 6.0, -7.375],
            "y": [0.1, 0.2, 0.3, 0.5, 0.8, 1.3, 2.1],
        }
    )


@pytest.fixture
def assert_clean(clean):
    def check(tracks, labels=("2", "10")):
        assert tracks.labels == labels
        assert tracks.track.tolist() == [0, 0, 0, 0, 1, 1, 1]
        assert tracks.frames.tolist() == [0, 1, 2, 3, 1, 2, 4]
        assert tracks.step == 0.5
        np.testing.assert_array_equal(tracks.times, clean.t)
        np.testing.assert_array_equal(tracks.positions, clean[["x", "y"]])

    return check


@pytest.fixture
def read(tmp_path):
    """Read text or bytes as a file, and anything else as it is."""

    def read(source, wanted=None, **options):
        if isinstance(source, str | bytes):
            path = tmp_path / "tracks.csv"
            path.write_bytes(source.encode() if isinstance(source, str) else source)
            source = path
        return read_tracks(source, ReadOptions(**options), wanted)

    return read


@pytest.fixture
def refusal(read):
    """The message with which a source is refused."""

    def refusal(source, wanted=None, **options):
        with pytest.raises(DataError) as caught:
            read(source, wanted, **options)
        return str(caught.value)

    return refusal
