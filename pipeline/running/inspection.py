"""How far a store has come, and whether it is intact."""

import numpy as np
import pandas as pd

from ...storage.store import spans
from ...storage.store.blocks import BlockFiles
from ...storage.store.files import Location
from ...storage.store.manifest import Address
from ...storage.store.reader import Store

OK = 1


def status(store: Location) -> pd.DataFrame:
    """Count the replications at each point. This works during a run.

    A replication is `done` once every estimator of the latest study has finished it, and `failed`
    if one of them ended with another status than ok; failed ones count as done. Before these
    columns and `pending` stand the design and the true values that are swept, and after them one
    column for each cause of failure, which counts fits.
    """
    opened = Store(store)
    manifest = opened.manifest

    def failures(address: Address) -> tuple[np.ndarray, np.ndarray]:
        block = BlockFiles(opened.files, manifest, address)
        codes = block.read("status")
        return block.rows()[codes != OK], codes[codes != OK]

    addresses = [address for address, _ in manifest.blocks()]
    failed: list[set[int]] = [set() for _ in manifest.points]
    causes = np.zeros((len(manifest.points), 256), int)
    for address, (rows, codes) in zip(
        addresses, opened.files.each(failures, addresses), strict=True
    ):
        failed[address.point].update(rows.tolist())
        causes[address.point] += np.bincount(codes, minlength=256)

    counts = []
    for point, rows in zip(manifest.points, failed, strict=True):
        cells = [cell for cell in point.cells.values() if cell.wanted] or point.cells.values()
        total = manifest.replications
        lacking = spans.union(gap for cell in cells for gap in spans.gaps(cell.rows, 0, total))
        pending = spans.union(
            gap for cell in cells for gap in spans.gaps(cell.rows, 0, cell.wanted)
        )
        counts.append((total - spans.count(lacking), spans.count(pending), len(rows)))

    design = pd.DataFrame([point.design for point in manifest.points])
    truth = pd.DataFrame([point.truth for point in manifest.points])
    swept = [name for name in truth if name not in design and truth[name].nunique() > 1]
    tally = pd.DataFrame(counts, columns=["done", "pending", "failed"])
    for code, label in manifest.statuses.items():
        if causes[:, code].any():
            tally[label] = causes[:, code]
    labels = truth[swept].rename(columns=lambda name: f"true {name}" if name in tally else name)
    return pd.concat([design, labels, tally], axis="columns").rename_axis("point")


def verify(store: Location) -> pd.DataFrame:
    """Read every checksum, and list the damaged files with the results that each one holds.

    The table is empty if the store is intact. Running the study again repairs what it lists.
    """
    rows = [
        (
            damage.key,
            damage.problem,
            damage.point,
            damage.block.estimator if damage.block else None,
            spans.describe(damage.rows),
        )
        for damage in Store(store).damage()
    ]
    columns = ["file", "problem", "point", "estimator", "replications"]
    return pd.DataFrame(rows, columns=columns).astype({"point": "Int64"})
