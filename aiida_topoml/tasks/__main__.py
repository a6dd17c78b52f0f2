"""The program of a `topoml.task` job, ``python -m aiida_topoml.tasks``. It needs no AiiDA profile.

It reads the request and the inputs in the working directory, and writes the outputs there. It writes the
outcome file last, so a job without that file was interrupted.
"""

import json
import logging
import pkgutil
import sys
from pathlib import Path
from typing import Any

from aiida_topoml.algorithm import ALGORITHM
from aiida_topoml.errors import TopomlError
from aiida_topoml.io import records

REQUEST_FILENAME, OUTCOME_FILENAME = "task.json", "outcome.json"
INPUT_DIRECTORY, OUTPUT_DIRECTORY = "inputs", "outputs"
FILES_TYPE, DIRECTORY_TYPE = "files", "directory"  # the types of input that are not records


def get_qualified_name(member: Any) -> str:
    """Return the name of a class or function in the form that `pkgutil.resolve_name` takes."""
    return f"{member.__module__}:{member.__name__}"


def load_values(directory: Path, type_names: dict[str, str]) -> dict[str, Any]:
    """Load one value from each subdirectory of `directory`, given the name of each value's type."""
    return {name: _load_value(directory / name, type_name) for name, type_name in type_names.items()}


def _load_value(directory: Path, type_name: str) -> Any:
    if type_name == DIRECTORY_TYPE:
        return directory
    if type_name == FILES_TYPE:
        return tuple((path.name, path.read_bytes()) for path in sorted(directory.iterdir()) if path.is_file())
    return records.load(pkgutil.resolve_name(type_name), lambda filename: (directory / filename).read_bytes())


def run_request(directory: Path) -> dict[str, Any]:
    """Run the task that is requested in `directory`, and return the content of the outcome file."""
    request = json.loads((directory / REQUEST_FILENAME).read_bytes())
    if request["algorithm"] != ALGORITHM:
        return {"algorithm": ALGORITHM}
    try:
        inputs = load_values(directory / INPUT_DIRECTORY, request["inputs"])
        outputs = pkgutil.resolve_name(request["task"]).run(request["parameters"], inputs)
    except TopomlError as error:
        return {"error": str(error)}
    for name, value in outputs.items():
        (directory / OUTPUT_DIRECTORY / name).mkdir(parents=True, exist_ok=True)
        for filename, content in records.dump(value).items():
            (directory / OUTPUT_DIRECTORY / name / filename).write_bytes(content)
    return {"outputs": {name: get_qualified_name(type(value)) for name, value in outputs.items()}}


if __name__ == "__main__":
    logging.basicConfig(stream=sys.stdout, format="%(asctime)s %(message)s")
    logging.getLogger("aiida_topoml").setLevel(logging.INFO)
    Path(OUTCOME_FILENAME).write_text(json.dumps(run_request(Path.cwd())))
