"""Plot of the provenance graph. AiiDA's own plot needs Graphviz, which pip cannot install."""

from collections import defaultdict
from graphlib import TopologicalSorter

from matplotlib.figure import Figure

from aiida_topoml.lineage import Lineage, Link

MAX_NODES = 100
_HIDDEN_LINK_LABELS = ("algorithm", "code", "step")  # Inputs that every task has.
_COLUMN_WIDTH, _ROW_HEIGHT = 1.75, 0.72  # In inches.


def _compute_layout(links: list[Link], pks: list[int]) -> dict[int, tuple[float, int]]:
    """Return (x, row) for each of `pks`, with the rows in the topological order of `links`.

    Connected components are placed side by side.
    """
    sources: dict[int, list[int]] = {pk: [] for pk in pks}
    for source, target, _ in links:
        sources[target].append(source)
    rows: dict[int, int] = {}
    components: dict[int, set[int]] = {pk: {pk} for pk in pks}
    for pk in TopologicalSorter(sources).static_order():
        rows[pk] = 1 + max((rows[source] for source in sources[pk]), default=-1)
    for source, target, _ in links:
        merged = components[source] | components[target]
        components.update(dict.fromkeys(merged, merged))
        if not sources[source]:  # Move an input to the row above its first consumer.
            rows[source] = min(rows[consumer] for origin, consumer, _ in links if origin == source) - 1
    positions: dict[int, tuple[float, int]] = {}
    x_offset = 0.0
    for component in sorted({tuple(sorted(component)) for component in components.values()}):
        column_counts: dict[int, int] = defaultdict(int)
        for pk in sorted(component, key=lambda pk: not sources[pk]):
            positions[pk] = (x_offset + column_counts[rows[pk]], rows[pk])
            column_counts[rows[pk]] += 1
        x_offset += max(column_counts.values()) + 0.3
    return positions


def _select_nearest_nodes(links: list[Link]) -> list[int]:
    """Return the first `MAX_NODES` PKs of a breadth-first search backwards from the sinks of the graph."""
    sources = defaultdict(list)
    for source, target, _ in links:
        sources[target].append(source)
    queue = sorted(set(sources) - {source for source, _, _ in links})
    for pk in queue:
        if len(queue) < MAX_NODES:
            queue += [source for source in dict.fromkeys(sources[pk]) if source not in queue]
    return queue[:MAX_NODES]


def plot_provenance_graph(lineage: Lineage) -> Figure:
    """Plot data nodes in green and calculations in red, with inputs at the top.

    :param lineage: The result of `queries.lineage`. Only the `MAX_NODES` nodes nearest the results are drawn.
    """
    links = [link for link in lineage.links if link[2] not in _HIDDEN_LINK_LABELS]
    hidden_pks = {source for source, _, label in lineage.links if label in _HIDDEN_LINK_LABELS}
    entries = {entry.pk: entry for entry in lineage.entries if entry.pk not in hidden_pks}
    title = "Provenance"
    if len(entries) > MAX_NODES:
        title += f": the nearest {MAX_NODES} of {len(entries):,} nodes"
        entries = {pk: entries[pk] for pk in _select_nearest_nodes(links)}
        links = [link for link in links if link[0] in entries and link[1] in entries]
    positions = _compute_layout(links, list(entries))
    width, depth = map(max, zip(*positions.values(), strict=True))
    figure = Figure(
        figsize=(_COLUMN_WIDTH * (width + 1.5), _ROW_HEIGHT * (depth + 1.6)), layout="constrained"
    )
    axes = figure.subplots()
    axes.set(xlim=(-0.9, width + 0.6), ylim=(depth + 0.6, -0.6), title=title)
    axes.set_axis_off()
    labels = {source: label for source, _, label in links} | {target: label for _, target, label in links}
    patches = {}
    for pk, entry in entries.items():
        if entry.is_process:
            text, style, colour = f"{entry.name}\n<{pk}>", "square", "#f6c9c0"
        else:
            text, style, colour = f"{labels.get(pk, '')}\n{entry.name} <{pk}>".strip(), "round", "#cde8c8"
        box = {"boxstyle": f"{style},pad=0.35", "facecolor": colour, "edgecolor": "0.4"}
        patches[pk] = axes.text(
            *positions[pk], text, ha="center", va="center", fontsize=8, bbox=box, parse_math=False
        ).get_bbox_patch()
    for source, target, _ in links:
        start, end = positions[source], positions[target]
        curvature = 0.0 if end[1] - start[1] == 1 else 0.75 if start[0] < 0.5 else -0.25
        arrow = {"arrowstyle": "-|>", "color": "0.35", "connectionstyle": f"arc3,rad={curvature}"}
        end_patches = {"patchA": patches[source], "patchB": patches[target]}
        axes.annotate("", end, start, arrowprops={**arrow, **end_patches}, zorder=4)
    return figure
