"""Holds docs/openapi.yaml to the daemon's table of routes, and to its answers."""

import json
import re
from urllib.parse import urlencode

import pytest
from harness import SOURCE, Daemon, sim_rig

yaml = pytest.importorskip("yaml")
jsonschema = pytest.importorskip("jsonschema")

SPEC = yaml.safe_load((SOURCE / "docs/openapi.yaml").read_text())
OPERATIONS = [(method.upper(), path) for path, item in SPEC["paths"].items() for method in item]


def follow(node):
    """A node of the file with every reference replaced by what it refers to."""
    if isinstance(node, list):
        return [follow(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        _, _, kind, name = node["$ref"].split("/")
        return follow(SPEC["components"][kind][name])
    return {key: follow(value) for key, value in node.items()}


def exact(schema):
    """The file leaves room for new fields, but today's answers must have just those listed."""
    if not isinstance(schema, dict):
        return schema
    schema = {key: exact(value) for key, value in schema.items()}
    if "properties" in schema:
        schema |= {"required": list(schema["properties"]), "additionalProperties": False}
    return schema


def examples(operation, place):
    parameters = operation.get("parameters", [])
    return {each["name"]: each["example"] for each in parameters if each["in"] == place}


@pytest.fixture(scope="module")
def stitchd(tmp_path_factory):
    stream = 'streams = ({ codec = "raw"; pipeline = "fakesink"; });'
    view = """views = ({ name = "gate"; width = 32; presets = ({ name = "a"; });
                         tours = ({ name = "round"; stops = ["a"]; }); });"""
    running = Daemon(tmp_path_factory.mktemp("openapi"), sim_rig(width=160, fps=5) + stream + view)
    running.wait_for_status(lambda now: now["health"] == "ok", "health")
    yield running
    assert running.stop() == 0


def test_it_has_the_routes_of_the_table_and_no_others():
    table = (SOURCE / "src/daemon/http/api.c").read_text().partition("} routes[] = {")[2]
    assert sorted(re.findall(r'\{ "([A-Z]+)", "([^"]+)"', table)) == sorted(OPERATIONS)


def test_it_has_the_parameters_that_the_routes_read():
    read = re.findall(r'request->query, "(\w+)"', (SOURCE / "src/daemon/http/api.c").read_text())
    operations = [follow(SPEC["paths"][path][method.lower()]) for method, path in OPERATIONS]
    assert set(read) == {name for operation in operations for name in examples(operation, "query")}


def test_the_manual_lists_every_route():
    manual = (SOURCE / "docs/operations.md").read_text()
    assert not [route for route in OPERATIONS if "`{} {}`".format(*route) not in manual]


@pytest.mark.parametrize(("method", "path"), OPERATIONS)
def test_an_answer_is_as_described(stitchd, method, path):
    operation = follow(SPEC["paths"][path][method.lower()])
    body = None
    if "requestBody" in operation:
        (content,) = operation["requestBody"]["content"].values()
        jsonschema.validate(content["example"], content["schema"])
        body = json.dumps(content["example"])
    path = path.format(**examples(operation, "path"))

    for query in {"", urlencode(examples(operation, "query"))}:
        if method == "DELETE" and "/presets/" in path:
            stitchd.exchange(path, "PUT")
        response = stitchd.exchange(f"{path}?{query}", method, body)
        assert response.status == 200, response.body
        content = operation["responses"]["200"]["content"][response.headers.get_content_type()]
        if "schema" in content:
            jsonschema.validate(json.loads(response.body), exact(content["schema"]))


@pytest.mark.parametrize("path", SPEC["paths"])
def test_other_methods_are_refused(stitchd, path):
    described = {method.upper() for method in SPEC["paths"][path]}
    for method in {"GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"} - described:
        response = stitchd.exchange(path, method)
        assert response.status == 405
        assert set(response.headers["Allow"].split(", ")) - {"HEAD"} == described
