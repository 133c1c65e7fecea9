"""Which column holds what: the names that trackers use, and the options that overrule them."""

import re
from dataclasses import dataclass, field
from itertools import count, takewhile

from ..errors import DataError
from .options import Particles, ReadOptions, Series, split
from .table import Column, listing

_NUMBER = "( ?(id|n|no|nr|num|number|index|idx))?"
_PLACE = "(position|pos|centroid|center|centre|location|coord|coordinate)"

# Patterns for `Column.key`. An earlier one wins, so TrackMate's TRACK_ID beats its spot ID.
CONVENTIONS = {
    "particle": [
        f"(particle|track|tracklet|trajectory|traj|pers|person){_NUMBER}|tid",
        f"(individual|animal|agent|object|pedestrian|ped|fish|cell|bead){_NUMBER}|individuals",
        "id|identity|pid",
        "(?!frame ).+ id|label|name|subject",
    ],
    "time": [
        "t|times?|position t|time ?stamp|date ?time|(elapsed|rel|relative) time|secs?|seconds|age",
        "date",
    ],
    "frame": [f"(frame|slice){_NUMBER}|frames|fr", "time ?(step|point)|step"],
    **{axis: [f"{axis}|{_PLACE} ?{axis}|{axis} ?{_PLACE}", f"{axis}m|c{axis}"] for axis in "xyz"},
    **{
        f"v{axis}": [f"(v|vel|velocity) ?{axis}|{axis} ?(vel|velocity)"]  # never a bare speed
        for axis in "xyz"
    },
    "position": ["position|pos"],
    "v": ["v"],
    "confidence": ["likelihood", "confidence|conf", "score", "quality"],
    "body part": ["body ?parts?|key ?points?|node"],
}
_ANY = re.compile("|".join(pattern for ranks in CONVENTIONS.values() for pattern in ranks))
_NUMBERED = re.compile(r"[xy] ?\d+")


@dataclass
class Layout:
    positions: list[Column]
    velocities: list[Column] = field(default_factory=list)
    particle: list[Column] = field(default_factory=list)
    time: Column | None = None
    date: Column | None = None
    frame: Column | None = None
    confidence: Column | None = None
    body_part: Column | None = None
    selection: dict[Column, str] = field(default_factory=dict)

    @property
    def measured(self) -> list[Column]:
        """The columns that hold numbers (or, for time, timestamps)."""
        singles = filter(None, (self.time, self.frame, self.confidence))
        return [*singles, *self.positions, *self.velocities]

    @property
    def used(self) -> list[Column]:
        others = filter(None, (self.date, self.body_part))
        return list(dict.fromkeys([*self.particle, *self.measured, *others, *self.selection]))


def is_known(name: str, options: ReadOptions) -> bool:
    """Whether a cell looks like the name of a column that matters."""
    key = Column(0, name).key
    named = [name.casefold() for name in options.named_columns if not name.isdecimal()]
    return bool(_ANY.fullmatch(key) or _NUMBERED.fullmatch(key)) or name.casefold() in named


def has_role(name: str, *roles: str) -> bool:
    return any(_candidates([Column(0, name)], role) for role in roles)


def find_layout(columns: list[Column], options: ReadOptions, wanted: Particles | Series) -> Layout:
    """Give each role its column. Those named in `options` are not candidates for other roles."""

    def given(option: str) -> list[Column]:
        names = getattr(options, option)
        if names == "none" and option in ("particle", "velocities"):
            return []
        whole = option in ("time", "frame") or any(names == column.name for column in columns)
        names = [names] if names and whole else split(names)
        return [named(columns, name, f"--{option}") for name in names]

    roles = {o: given(o) for o in ("particle", "time", "frame", "positions", "velocities")}
    taken = [column for group in roles.values() for column in group]
    if len(set(taken)) < len(taken):
        raise DataError(f"The options name {max(taken, key=taken.count)} twice; give it one role.")
    free = [column for column in columns if column not in taken]

    layout = Layout(roles["positions"], roles["velocities"], roles["particle"])
    if isinstance(wanted, Series):
        layout.positions = layout.positions or _series_columns(free, wanted)
        layout.velocities = []
    else:
        layout.positions = layout.positions or _position_columns(free)
        if not wanted.velocities:
            layout.velocities = []
        elif options.velocities is None:
            layout.velocities = _velocity_columns(free, layout.positions)
        elif layout.velocities and len(layout.velocities) != len(layout.positions):
            raise DataError(f"--velocities needs a column for each of {listing(layout.positions)}.")
    if options.particle is None and (particle := _find(free, "particle", "--particle")):
        layout.particle = [particle]

    layout.time, layout.frame = (next(iter(roles[role]), None) for role in ("time", "frame"))
    if not layout.frame:
        layout.time = layout.time or _find(free, "time", "--time")
        # Beside a time, frame numbers only help to undo rounding, so doubt about them is harmless.
        if not layout.time or len(_candidates(free, "frame")) == 1:
            layout.frame = _find(free, "frame", "--frame")
    if layout.time and layout.time.key != "date":
        layout.date = next((column for column in free if column.key == "date"), None)

    confidence = next(iter(_candidates(free, "confidence")), None)
    if options.min_confidence is not None and not confidence:
        raise DataError(
            "--min-confidence needs a column named likelihood, confidence, score or quality. "
            f"The columns are {listing(columns)}."
        )
    if confidence and (options.min_confidence is not None or confidence.key == "likelihood"):
        layout.confidence = confidence
    layout.body_part = next(iter(_candidates(free, "body part")), None)
    if options.body_part and not layout.body_part:
        raise DataError("--body-part was given, but the data name no body parts.")
    layout.selection = {named(columns, k, "--select"): v for k, v in options.selection.items()}
    return layout


def named(columns: list[Column], name: str, flag: str) -> Column:
    """The column that the user means by a name or a number."""
    for matches in (
        [column for column in columns if column.name == name],
        [column for column in columns if column.name.strip().casefold() == name.casefold()],
        [column for column in columns if str(column.index + 1) == name],
        [column for column in columns if column.key == name.casefold()],
    ):
        if matches:
            return _only(matches, f"be {name!r}", flag)
    raise DataError(f"{flag} names {name!r}, but the columns are {listing(columns)}.")


def _candidates(columns: list[Column], role: str) -> list[Column]:
    # An age is a time axis only with a unit, as in age_ka; otherwise it describes a subject.
    columns = [column for column in columns if column.key != "age" or column.unit]
    for pattern in CONVENTIONS[role]:
        if matches := [column for column in columns if re.fullmatch(pattern, column.key)]:
            return matches
    return []


def _find(columns: list[Column], role: str, flag: str) -> Column | None:
    matches = _candidates(columns, role)
    return _only(matches, f"hold the {role}", flag) if matches else None


def _only(matches: list[Column], what: str, flag: str) -> Column:
    if len(matches) > 1:
        choices = listing(f"{column} (column {column.index + 1})" for column in matches)
        raise DataError(f"Several columns could {what}: {choices}. Choose with {flag}.")
    return matches[0]


def _numbered(columns: list[Column], stem: str) -> list[Column]:
    """The columns x1, x2, ..., with which the plain form goes beyond three dimensions."""
    by_key = {column.key: column for column in columns}
    keys = (f"{stem}{number}" for number in count(1))
    return [by_key[key] for key in takewhile(by_key.__contains__, keys)]


def _position_columns(columns: list[Column]) -> list[Column]:
    if len(numbered := _numbered(columns, "x")) > 3 and _candidates(columns, "particle"):
        return numbered
    found = [_find(columns, axis, "--positions") for axis in "xyz"]
    found[0] = found[0] or _find(columns, "position", "--positions")
    if not found[0]:
        wide = any(_NUMBERED.fullmatch(column.key) for column in columns)
        raise DataError(
            f"No column is named x. The columns are {listing(columns)}. Name the positions with "
            "--positions, by name or number."
            + wide
            * " If each particle has its own columns, reshape to particle,t,x,y first."
        )
    return [column for column in found if column]


def _velocity_columns(columns: list[Column], positions: list[Column]) -> list[Column]:
    if positions == _numbered(positions, "x") and len(positions) == len(_numbered(columns, "vx")):
        return _numbered(columns, "vx")
    axes = [next((a for a in "xyz" if _candidates([column], a)), None) for column in positions]
    found = [_find(columns, f"v{axis}", "--velocities") if axis else None for axis in axes]
    # Beside several coordinates, a lone v is a speed.
    others = [column for column in columns if column not in positions]
    if len(positions) == 1 and not any(_candidates(others, axis) for axis in "xyz"):
        found = [found[0] or _find(columns, "v", "--velocities")]
    return [column for column in found if column] if all(found) else []


def _series_columns(columns: list[Column], wanted: Series) -> list[Column]:
    def spelling(name: str) -> str:
        return re.sub(r"^([xy])$", r"\g<1>1", name.casefold().replace(" ", ""))

    needed = [spelling(name) for name in wanted.columns]
    found = [[column for column in columns if spelling(column.key) == name] for name in needed]
    spare = [c for c in columns if _NUMBERED.fullmatch(s := spelling(c.key)) and s not in needed]
    if spare or not all(found):
        raise DataError(
            f"The model needs the columns {listing(wanted.columns)}, but the data have "
            f"{listing(columns)}. Name the ones to use, in the model's order, with --positions."
        )
    return [_only(matches, f"be {matches[0].key}", "--positions") for matches in found]
