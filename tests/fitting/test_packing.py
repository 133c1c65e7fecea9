import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sdestudy.storage.errors import DataError
from sdestudy.storage.tracks import Tracks
from sdestudy.workers.observed.packing import LONGEST_GAP, end_to_end, one_clock, side_by_side

LAGS = st.sampled_from([1, 1, 1, 1, 2, 5, LONGEST_GAP, LONGEST_GAP + 1, 10**12])
FRAMES = st.lists(st.lists(LAGS, min_size=1, max_size=30).map(np.cumsum), min_size=1, max_size=25)


def tracks_at(frames):
    track = np.repeat(np.arange(len(frames)), list(map(len, frames)))
    frames = np.concatenate(frames) - min(map(min, frames))
    rows = np.arange(len(track), dtype=float)[:, None]
    return Tracks(track, tuple(map(str, set(track))), frames / 2, rows, frames=frames, step=0.5)


@given(FRAMES, st.booleans())
def test_rows_are_neighbours_in_a_slot_exactly_if_they_are_in_a_track(frames, together):
    tracks = tracks_at(frames)
    if together:
        packing = side_by_side(tracks, one_clock(tracks, timed=False))
    else:
        packing = end_to_end(tracks, timed=False)
    values = packing.paths.as_array()[0]
    np.testing.assert_array_equal(packing.by_row(values), tracks.positions)
    follows = (np.diff(tracks.track) == 0) & (np.diff(tracks.frames) == 1)
    steps = np.diff(values, axis=0)
    assert steps[np.isfinite(steps)].tolist() == [1.0] * follows.sum()
    assert values.size <= 4 * (LONGEST_GAP + 2) * len(tracks) * (len(frames) if together else 1)
    if together:
        frame = packing.cells // values.shape[1]
        same = tracks.frames[:, None] == tracks.frames
        np.testing.assert_array_equal(frame[:, None] == frame, same)


@pytest.mark.parametrize("together", [False, True])
def test_many_short_tracks_in_a_long_film_take_little_room(together):
    tracks = tracks_at([np.arange(20) + 3 * k for k in range(5000)])
    if together:
        packing = side_by_side(tracks, one_clock(tracks, timed=False))
    else:
        packing = end_to_end(tracks, timed=False)
    assert packing.paths.values.size < 3 * len(tracks)


def test_a_crowd_in_one_frame_of_a_long_film_is_refused_before_it_is_laid_out():
    tracks = tracks_at([np.arange(100_000), *[np.arange(2)] * 50_000])
    with pytest.raises(DataError, match="the limit is"):
        side_by_side(tracks, one_clock(tracks, timed=False))


def test_one_very_long_track_can_be_shared_among_the_lanes():
    tracks = tracks_at([np.arange(300_000)])
    packing = end_to_end(tracks, timed=False, cut=True)
    assert packing.paths.values.size == len(tracks)
    np.testing.assert_array_equal(packing.by_row(packing.paths.as_array()[0]), tracks.positions)
