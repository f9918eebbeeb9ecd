"""The manual, held against the code and the running nodes."""

import importlib
import re
import shlex
from argparse import ArgumentParser
from dataclasses import fields

import pytest
from support import ROOT

from softbot_models.cli.main import COMMANDS
from softbot_models.pipeline.parameters.node_parameters import NODE_SETTINGS, read_parameters

PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "CHANGELOG.md",
    *sorted((ROOT / "docs").glob("*.md")),
]


def rows(page, heading, first_column):
    """Return the cells of the table under a heading, whose first column has this title."""
    text = (ROOT / "docs" / page).read_text().split(f"# {heading}\n")[1].split("\n## ")[0]
    tables = [part for part in text.strip().split("\n\n") if part.startswith(f"| {first_column} |")]
    lines = [line for table in tables for line in table.splitlines()[2:]]
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def quoted(cell):
    return re.findall(r"`([^`]+)`", cell)


def blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    return [block for page in PAGES for block in pattern.findall(page.read_text())]


@pytest.mark.parametrize("node", NODE_SETTINGS)
def test_the_reference_has_each_parameter_with_its_default_and_meaning(node):
    settings, listed = NODE_SETTINGS[node], rows("reference.md", node, "Parameter")
    assert [(name, live, meaning) for name, _, live, meaning in listed] == [
        (f"`{entry.name}`", "" if entry.metadata["fixed"] else "yes", entry.metadata["doc"])
        for entry in fields(settings)
    ]
    assert settings(*(row[1].strip("`") for row in listed)) == settings()


def test_the_reference_has_the_topics_and_services_of_the_running_nodes(graph):
    for node in NODE_SETTINGS:
        graph.start(node)
    graph.until(lambda: all(graph.health(node)[0] is not None for node in NODE_SETTINGS))
    queries = {
        "Subscribes": graph.node.get_subscriber_names_and_types_by_node,
        "Publishes": graph.node.get_publisher_names_and_types_by_node,
        "Serves": graph.node.get_service_names_and_types_by_node,
    }

    def found(node):
        entities = {
            (role, name.removeprefix(f"{graph.namespace}/").replace(f"{node}/", "~/"), kind)
            for role, query in queries.items()
            for name, (kind,) in query(node, graph.namespace)
            if not kind.startswith(("rcl_interfaces", "type_description_interfaces"))
        }
        # An action is three services and two topics; the one that takes goals stands for them.
        return {each for each in entities if "/_action/" not in each[1]} | {
            ("Action", name.removesuffix("/_action/send_goal"), kind.removesuffix("_SendGoal"))
            for _, name, kind in entities
            if name.endswith("/_action/send_goal")
        }

    graph.until(lambda: set(NODE_SETTINGS) <= set(graph.node.get_node_names()))
    for node in NODE_SETTINGS:
        listed = {
            (role, *quoted(name), *quoted(kind))
            for role, name, kind, _ in rows("reference.md", node, "Role")
        }
        listed.add(("Publishes", "/diagnostics", "diagnostic_msgs/msg/DiagnosticArray"))
        graph.until(lambda n=node, wanted=listed: len(found(n)) >= len(wanted))
        assert found(node) == listed


def test_the_reference_has_each_command_and_each_launch_argument():
    commands = [quoted(row[0])[0] for row in rows("reference.md", "Commands", "Command")]
    assert commands == list(COMMANDS)
    listed = {
        quoted(r[0])[0]: sorted(quoted(r[2])) for r in rows("reference.md", "Launch files", "File")
    }
    assert listed == {
        file.name: sorted(re.findall(r'(?:\.argument\(\s*|^    )"(\w+)"', file.read_text(), re.M))
        for file in (ROOT / "launch").glob("*.py")
    }


def test_the_python_page_lists_what_each_package_exports():
    for module, names, _ in rows("python.md", "Python", "Module"):
        imported = importlib.import_module(quoted(module)[0])
        assert all(hasattr(imported, name) for name in quoted(names))
        assert set(getattr(imported, "__all__", ())) <= set(quoted(names))


def test_the_examples_in_python_and_yaml_run(tmp_path):
    assert len(blocks("python")) > 5
    for block in blocks("python"):
        exec(block, {})
    for block in blocks("yaml"):
        (tmp_path / "parameters.yaml").write_text(block)
        assert read_parameters(tmp_path / "parameters.yaml", "contact_monitor")


def test_the_commands_in_the_examples_have_the_flags_that_they_show():
    lines = "".join(blocks("sh")).replace("\\\n", "").splitlines()
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("softbot ")]
    assert len(commands) > 10
    for _, name, *words in commands:
        parser = ArgumentParser(allow_abbrev=False)
        importlib.import_module(f"softbot_models.cli.{name}").add_arguments(parser)
        assert parser.parse_known_args(words)[1] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
