"""Text tables of edge, corner and proximity results."""

from aiida_topoml.boundaries import Corners, Edges, Proximity
from aiida_topoml.io.formatting import format_table, strip_control_characters

_MAX_ROW_COUNT = 48


def _format_header(content: Edges | Corners | Proximity, rows: list[tuple[str, str]]) -> list[str]:
    rows = [("Bulk gap", "{:.4f} to {:.4f} eV".format(*content.band_edges)), *rows]
    rows += [("Hoppings", str(content.truncation)), *(("Note", note) for note in content.notes)]
    return [strip_control_characters(f"{name:<12}{text}") for name, text in rows]


def format_edges(content: Edges) -> list[str]:
    """Format the gaps and the channels of a ribbon as lines of text.

    :param content: The result of `edge_states`.
    """
    gap = "none" if content.gap_edges is None else "{:.5f} to {:.5f} eV".format(*content.gap_edges)
    rows = [
        ("Ribbon", f"{content.width} rows, cut at {round(content.termination, 3):zg}"),
        ("Ribbon gap", gap),
    ]
    if content.band_edges[0] < content.energy < content.band_edges[1]:
        rows.append(("Channels", f"{len(content.channels)} in the bulk gap at {content.energy:.4f} eV"))
    channels = [
        [
            {0: "first", 1: "last", None: "neither"}[channel.edge],
            f"{channel.k:+.3f}",
            "forward" if channel.velocity > 0 else "backward",
            " ".join(f"{value:+z.2f}" for value in channel.spin),
        ]
        for channel in sorted(content.channels, key=lambda channel: (str(channel.edge), channel.k))
    ]
    table = ["", *format_table(channels, ["edge", "k", "direction", "spin"])] if channels else []
    return _format_header(content, rows) + table


def format_flake(content: Corners | Proximity) -> list[str]:
    """Format the central 48 levels of a flake, with their corners, as lines of text.

    :param content: The result of `corner_states` or `proximity_effect`.
    """
    states, rows = content.states, [("Flake", f"{content.shape}, {content.states.orbitals:,} orbitals")]
    columns = {
        "energy (eV)": [f"{energy:+z.7f}" for energy in states.energies],
        "corner": ["–" if corner < 0 else str(corner) for corner in states.corner],
        "corner weight": [f"{weights.max():.2f}" for weights in states.corner_weights],
    }
    if isinstance(content, Proximity):
        result, columns["kind"] = content.verdict, list(content.verdict.kinds)
        pairing = f"{content.pairing}, Δ = {content.delta:g} eV, μ = {content.chemical_potential:.6g} eV"
        rows += [
            ("Pairing", f"{pairing}; the bands start at ±{content.bulk_gap:.4g} eV"),
            (
                "Majorana",
                f"{'undetermined' if result.conclusive is False else result.majorana_modes}: {result.reason}",
            ),
        ]
    omitted_count = max(0, len(states.energies) - _MAX_ROW_COUNT)
    levels = list(zip(*columns.values(), strict=True))[omitted_count // 2 :][:_MAX_ROW_COUNT]
    footer = [f"… and {omitted_count} more"] if omitted_count else []
    return [*_format_header(content, rows), "", *format_table(levels, list(columns)), *footer]
