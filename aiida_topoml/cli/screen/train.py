"""The command `screen train`."""

from dataclasses import asdict
from typing import Any

import click

from aiida_topoml.cli.launcher import Launcher, Summary, pass_launcher
from aiida_topoml.cli.options import is_node_identifier
from aiida_topoml.cli.screen.sources import build_file_node, read_source
from aiida_topoml.cli.settings_options import build_options
from aiida_topoml.cli.shell import format_command
from aiida_topoml.errors import require
from aiida_topoml.screening import LabelledSettings, TrainingSettings


def _load_labelled_nodes(launcher: Launcher, source: str) -> list[Any]:
    """Load the node with the PK or UUID `source`, or the labels that it returned if it is a WorkChain."""
    from aiida import orm
    from aiida.common.links import LinkType

    from aiida_topoml.data import LabelData
    from aiida_topoml.data.materials import MaterialsData

    node = launcher.load_node(source, MaterialsData, LabelData, orm.WorkChainNode)
    if not isinstance(node, orm.WorkChainNode):
        return [node]
    labels = node.base.links.get_outgoing(LabelData, LinkType.RETURN).all_nodes()
    require(labels, f"Process {source} has returned no label: wait until it finishes, or give another.")
    return labels


def _load_group_labels(name: str) -> list[Any]:
    from aiida import orm

    from aiida_topoml.data import LabelData

    groups = orm.Group.collection.find({"label": name})
    require(groups, f"There is no group {name!r}: `verdi group list` shows them.")
    nodes = [node for group in groups for node in group.nodes]
    returned = [
        node.outputs.label
        for node in nodes
        if isinstance(node, orm.WorkChainNode) and "label" in node.outputs
    ]
    labels = [node for node in (*nodes, *returned) if isinstance(node, LabelData)]
    require(labels, f"The group {name!r} contains no label: give another.")
    return labels


def _summarize_training(process: Any) -> Summary:
    node, dataset = process.outputs.model, process.outputs.dataset
    model, labelled = node.content, dataset.content
    lines = [
        dataset.get_description(),
        *dataset.format_details(),
        "",
        node.get_description(),
        *node.format_details(),
    ]
    lines.append(f"Rank with `{format_command('aiida-topoml', 'screen', 'rank', str(node.pk), 'FILE')}`.")
    values = {key: model.summary()[key] for key in ("architecture", "metrics", "recovered")}
    values["label_origins"] = labelled.summary()["label_origins"]
    return values | {"skipped": list(map(asdict, labelled.skipped + model.skipped))}, lines


@click.command()
@click.argument("sources", metavar="SOURCE...", nargs=-1)
@build_options(TrainingSettings, "model", "use_gaps", "seed")
@build_options(LabelledSettings, origin="TEXT", leave_out_trivial="ORIGIN")
@click.option("--group", "groups", multiple=True, metavar="NAME", help="Add the labels in an AiiDA group.")
@click.option("--pretrain", metavar="FILE", help="A file or node of structures with `gap`, for pre-training.")
@click.option("--autoencoders", metavar="MODEL", help="Reuse the autoencoders of an earlier voxel-cnn.")
@pass_launcher
def train(
    launcher: Launcher,
    sources: tuple[str, ...],
    groups: tuple[str, ...],
    pretrain: str | None,
    autoencoders: str | None,
) -> None:
    """Cross-validate and train a classifier on the labelled materials in each SOURCE.

    SOURCE is an extended XYZ file or ASE database whose structures have a field `label` (trivial, odd or
    even); a directory of CIFs with a CSV table of `file,label`; or the PK or UUID of materials, of a label,
    or of a process that returned labels, such as `screen rank --validate`.
    """
    from aiida_topoml.data.classifier import ClassifierData
    from aiida_topoml.data.materials import MaterialsData
    from aiida_topoml.screening.classifier import check_training
    from aiida_topoml.tasks.screening import gather_labels, parse_materials

    require(sources or groups, "No training data: give a file of labelled structures, or label nodes.")
    settings = launcher.configure("topoml.train")
    files = {
        source: read_source(source)
        for source in (*sources, pretrain)
        if source is not None and not is_node_identifier(source)
    }
    if not groups and files.keys() >= set(sources):  # Invalid input must not create a profile.
        batches = {
            f"materials_{index}": parse_materials(files=files[source]) for index, source in enumerate(sources)
        }
        check_training(gather_labels(settings["labelled"], **batches), settings["training"])
    nodes = [
        node for source in sources if source not in files for node in _load_labelled_nodes(launcher, source)
    ]
    inputs = (
        {} if autoencoders is None else {"autoencoders": launcher.load_node(autoencoders, ClassifierData)}
    )
    launcher.load_profile()
    if pretrain is not None:
        inputs["pretraining"] = (
            build_file_node(files[pretrain])
            if pretrain in files
            else launcher.load_node(pretrain, MaterialsData)
        )
    nodes += [build_file_node(files[source]) for source in dict.fromkeys(sources) if source in files]
    nodes += [label for name in groups for label in _load_group_labels(name)]
    for number, node in enumerate({node.uuid: node for node in nodes}.values()):
        port = "labels" if getattr(node, "kind", None) == "label" else "materials"
        inputs.setdefault(port, {})[f"source_{number}"] = node
    launcher.launch(_summarize_training, **inputs)
