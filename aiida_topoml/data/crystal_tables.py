"""Tables of crystals for the terminal."""

import numpy as np

from aiida_topoml.io.formatting import MAX_TABLE_ROWS, format_table
from aiida_topoml.photonics import Crystals
from aiida_topoml.photonics.crystals import Checks
from aiida_topoml.symmetry import P2


def format_crystal_table(crystals: Crystals, columns: dict[str, list[str]]) -> list[str]:
    """Format the first `MAX_TABLE_ROWS` crystals as the lines of a table.

    :param crystals: The crystals, which give the row indices and names.
    :param columns: The cells of further columns, by header. Empty columns are omitted.
    """
    names = {} if crystals.names is None else {"name": crystals.names[:MAX_TABLE_ROWS].tolist()}
    columns = names | {title: cells for title, cells in columns.items() if any(cells)}
    lines = format_table(
        list(zip(range(min(len(crystals), MAX_TABLE_ROWS)), *columns.values(), strict=True)),
        ["row", *columns],
    )
    return lines + [f"… and {len(crystals) - MAX_TABLE_ROWS:,} more"] * (len(crystals) > MAX_TABLE_ROWS)


def describe_class(band_class: int) -> str:
    """Return the topological meaning of a class.

    :param band_class: Counted from 1, or 0 if undetermined.
    """
    return (
        "undetermined"
        if not band_class
        else "atomic limit"
        if P2.is_atomic_limit(band_class)
        else "Dirac points"
    )


def _format_check_columns(checks: Checks) -> dict[str, list[str]]:
    columns = {
        "window": [f"{window:z.1%}" for window in checks.windows],
        "fill": [f"{fill:.0%}" for fill in checks.fills],
        "feature": [f"{width:.3f}" for width in checks.widths.min(axis=1)],
    }
    if checks.etched_classes is not None and checks.etched_gaps is not None:
        for index, name in enumerate(("over-etched", "under-etched")):
            results = zip(checks.etched_classes[:, index], checks.etched_gaps[:, index], strict=True)
            columns[name] = [f"class {band_class or '–'}, {gap:z.1%}" for band_class, gap in results]
    return columns


def format_crystals(crystals: Crystals) -> list[str]:
    """Format the first `MAX_TABLE_ROWS` crystals and their results as the lines of a table.

    :param crystals: The crystals.
    """
    head, columns = crystals[:MAX_TABLE_ROWS], {}
    if labels := head.labels:
        columns["class"] = [str(band_class or "–") for band_class in labels.classes]
        columns["Γ B Y A"] = [" ".join("?+−"[value] for value in row) for row in labels.c2]
        columns["margin"] = [f"{margin:.2g}" for margin in labels.margins]
        if labels.frequencies is not None and labels.frequency_errors is not None:
            columns["ωa/2πc at Γ B Y A"] = [
                " ".join(f"{value:.6f}" if np.isfinite(value) else "unknown " for value in row)
                for row in labels.frequencies
            ]
            columns["±"] = [f"{error:.0e}" for error in labels.frequency_errors.max(axis=1)]
        if head.gaps is not None:
            columns["gap"] = [f"{gap:z.1%}" for gap in head.gaps]
        if head.checks:
            del columns["Γ B Y A"], columns["margin"]
            columns |= _format_check_columns(head.checks)
        reasons = [labels.reason(row) for row in range(len(head))]
        columns["band"] = [
            f"undetermined: {reason}" if reason else describe_class(band_class)
            for band_class, reason in zip(labels.classes, reasons, strict=True)
        ]
    return format_crystal_table(crystals, columns)
