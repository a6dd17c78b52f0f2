"""Run the code blocks of the manual, and check the links of the files that Sphinx does not build.

The `python` and `console` blocks of a page run in order, in one directory that has a link `aiida_topoml` to
the package. In a command, an upper-case argument such as MODEL or DESIGNS:0 is replaced by the PK of the
latest output of that name, and PROCESS by the PK of the latest WorkChain. Comment lines directly above a
block control it:

    % name: FILE            Write the block, in any language, to FILE instead of running it.
    % requires: WHAT        Do not run the block; WHAT is dft, cluster, mpb or shell.
    % test options: ARGS    Append these options to each command of the block that accepts them.
    % expect: TEXT          Assert that the output of the block contains TEXT, ignoring case. May be repeated.
"""

import contextlib
import io
import re
import shlex
from collections import defaultdict
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path

import click
import pytest
from aiida.engine.daemon.client import get_daemon_client
from click.testing import CliRunner

from aiida_topoml import photonics
from aiida_topoml.cli import main

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
BLOCK_PATTERN = re.compile(r"((?:^ *% .*\n)*)\n?^( *)```(\S+).*\n((?:.*\n)*?)\2```$", re.MULTILINE)
RUNNABLE_LANGUAGES = {"python", "console"}
REQUIREMENTS = {"dft", "cluster", "mpb", "shell"}


@dataclass(frozen=True)
class CodeBlock:
    language: str
    source: str
    directives: dict[str, list[str]]
    line_number: int

    @property
    def is_runnable(self):
        return self.language in RUNNABLE_LANGUAGES and not self.directives.keys() & {"requires", "name"}


def parse_blocks(text):
    blocks = []
    for match in BLOCK_PATTERN.finditer(text):
        comments, indent, language, source = match.groups()
        directives = defaultdict(list)
        for key, value in re.findall(r"% (name|requires|test options|expect): *(.*)", comments):
            directives[key].append(value.strip())
        source = re.sub(f"(?m)^{indent}", "", source)
        blocks.append(CodeBlock(language, source, dict(directives), text.count("\n", 0, match.start(4)) + 1))
    return blocks


PAGES = {str(path.relative_to(DOCS)): parse_blocks(path.read_text()) for path in sorted(DOCS.rglob("*.md"))}


def select_accepted_options(command, arguments, options):
    """Return the options, with their values, that the subcommand named by `arguments` accepts."""
    for argument in arguments:
        if isinstance(command, click.Group):
            command = command.get_command(click.Context(command), argument)
    accepted = {name for parameter in command.params for name in parameter.opts} if command else set()
    groups = [shlex.split(group) for group in re.split(r"\s+(?=--)", options) if group]
    return [word for group in groups if group[0] in accepted for word in group]


def run_command(line, output_pks, test_options):
    """Run one command in this interpreter, record the PKs of its outputs, and return what it printed."""
    words = shlex.split(line, comments=True)
    if words[:3] == ["verdi", "data", "topoml"]:
        program, arguments = entry_points(group="aiida.cmdline.data")["topoml"].load(), words[3:]
    else:
        assert words[0] == "aiida-topoml", f"put `% requires: shell` above the block with {line!r}"
        program, arguments = main, words[1:]
    arguments = [
        re.sub(r"^[A-Z_]{3,}(?=:\d+$|$)", lambda match: output_pks.get(match[0].lower(), match[0]), argument)
        for argument in arguments
    ]
    arguments += select_accepted_options(program, arguments, test_options)
    result = CliRunner().invoke(program, arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"{line}\n{result.output}"
    if summary := re.search(r"Stored by \w+<(\d+)>(.*)", result.stdout, re.DOTALL):
        output_pks.update(re.findall(r"(\w+) <(\d+)>", summary[2]), process=summary[1])
    if "-o" in arguments:
        output_path = Path(arguments[arguments.index("-o") + 1])
        assert output_path.is_dir() or output_path.stat().st_size > 0
    return result.output


@pytest.fixture
def page_directory(tmp_path, monkeypatch):
    """Change to the working directory of a page, and afterwards stop a daemon that the page started."""
    (tmp_path / "aiida_topoml").symlink_to(ROOT / "aiida_topoml")
    monkeypatch.chdir(tmp_path)
    daemon_client = get_daemon_client()
    daemon_was_running = daemon_client.is_daemon_running
    yield tmp_path
    if daemon_client.is_daemon_running and not daemon_was_running:
        daemon_client.stop_daemon(wait=True)


@pytest.mark.parametrize(
    "page", [page for page, blocks in PAGES.items() if any(block.is_runnable for block in blocks)]
)
def test_code_blocks_run(page, page_directory):
    namespace, output_pks = {"__name__": "__main__"}, {}
    for block in PAGES[page]:
        for filename in block.directives.get("name", []):
            path = (page_directory / filename).resolve()
            assert path.is_relative_to(page_directory.resolve()), f"{filename} would modify the package"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block.source)
        if not block.is_runnable:
            continue
        if block.language == "python":
            code = compile("\n" * (block.line_number - 1) + block.source, DOCS / page, "exec")
            with contextlib.redirect_stdout(io.StringIO()) as stdout:
                exec(code, namespace)
            output = stdout.getvalue()
        else:
            lines = block.source.replace("\\\n", " ").splitlines()
            test_options = " ".join(block.directives.get("test options", []))
            commands = [line for line in lines if shlex.split(line, comments=True)]
            output = "".join(run_command(line, output_pks, test_options) for line in commands)
        for expected in block.directives.get("expect", []):
            assert expected.lower() in output.lower(), f"{page}:{block.line_number}\n{output}"


def test_skipped_blocks_state_a_known_requirement_and_have_valid_syntax():
    for page, blocks in PAGES.items():
        for block in blocks:
            location = f"{page}:{block.line_number}"
            assert block.language not in {"py", "bash", "sh", "shell"}, f"{location}: use python or console"
            assert set(block.directives.get("requires", [])) <= REQUIREMENTS, location
            if block.language == "python":
                compile(block.source, location, "exec")


@pytest.mark.parametrize(("filename", "expected_classes"), [("crystals.csv", [8, 3]), ("rods.yaml", [8])])
def test_sample_crystal_files_have_expected_classes(filename, expected_classes):
    (block,) = [block for block in PAGES["topics/photonics.md"] if block.directives.get("name") == [filename]]
    crystals = photonics.parse_crystals(block.source.encode(), filename)
    assert photonics.label(crystals).labels.classes.tolist() == expected_classes


@pytest.mark.parametrize("filename", ["README.md", "CHANGELOG.md"])
def test_relative_links_resolve_to_files_and_headings(filename):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", (ROOT / filename).read_text()):
        target = ROOT / (path or filename)
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            anchors = {re.sub(r"[^\w -]", "", heading).replace(" ", "-").lower() for heading in headings}
            assert anchor in anchors, f"{path}#{anchor}"
