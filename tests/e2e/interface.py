"""Asks the programs themselves what names they offer. Each list is of plain sorted lines."""

import functools
import json
import re

from harness import BUILD, PLUGIN, SOURCE, gst_inspect, plugin_environment, run

CONFIGURATION = (SOURCE / "docs/configuration.md").read_text()


@functools.cache
def help_of(program, *command):
    return run(BUILD / program, *command, "--help").stdout


def commands():
    found = re.findall(r"(?m)^  ([a-z][\w-]*) ", help_of("stitchctl"))
    assert {"check", "render", "status"} < set(found)
    return found


def flags():
    """Such as "stitchctl render -o=", where the = says that it takes a value."""
    found = []
    for command in [("stitchd",), *(("stitchctl", name) for name in commands())]:
        for *names, value in re.findall(r"(?m)^  (?:(-\w), )?(--[\w-]+)(=?)", help_of(*command)):
            found += [" ".join([*command, name + value]) for name in names if name]
    return sorted(found)


def documented_groups():
    """Maps each group's path to its keys: those in the first column of its section's tables,
    those written as a.b or { a; b; }, and those in bold."""
    groups, section, is_of_keys = {}, (), False

    def add(*path):
        for end in range(len(path)):
            groups.setdefault(path[:end], set()).add(path[end])

    for line in CONFIGURATION.splitlines():
        if heading := re.match(r"(##+) (?:`(\w+)`)?", line):
            section = (*section[: len(heading[1]) - 2], heading[2]) if heading[2] else ()
        elif bold := re.match(r"\*\*`(\w+)`", line):
            add(*section, bold[1])
        elif not line.startswith("|") or line.startswith("| Key "):
            is_of_keys = line.startswith("| Key ")
        elif is_of_keys:
            keys, values = line.split("|")[1:3]
            members = re.search(r"`\{ ((?:\w+; )+)\}`", values)
            for key in re.findall(r"`([\w.]+)`", keys):
                add(*section, *key.split("."))
                for member in re.findall(r"\w+", members[1]) if members else ():
                    add(*section, *key.split("."), member)
    return groups


def keys_by_the_parser(path, config):
    """Plants a key that is like none other in a group, and reads what was expected instead."""

    def text(value):
        if isinstance(value, dict):
            return "{ " + "".join(f"{key} = {text(each)}; " for key, each in value.items()) + "}"
        return f"( {text(value[0])} )" if isinstance(value, list) else value

    # Some groups are only for a ground view, and some are not for one.
    for projection in ({}, {"projection": '"ground"', "pixels_per_metre": "1"}):
        size, lens = {"width": "64", "height": "32"}, {"model": '"fisheye"', "hfov": "180"}
        group = rig = {
            "panorama": size | projection,
            "cameras": [size | {"source": '"/dev/video0"', "lens": lens}],
            "streams": [{"send": '"a.mp4"'}],
        }
        if "masks" in path:
            rig["cameras"][0]["masks"] = [{"polygon": "([0, 0], [9, 0], [0, 9])"}]
        if "privacy" in path:
            rig["privacy"] = [{"polygon": "([0, 0], [9, 0], [0, 9])"}]
        if "overlays" in path:
            rig["panorama"]["overlays"] = [{"text": '"a"'}]
        if "views" in path:
            name, tour = {"name": '"a"'}, {"stops": [{"preset": '"a"'}]}
            rig["views"] = [name | {"presets": [dict(name)], "tours": [name | tour]}]
        for name in path:
            group = group.setdefault(name, {})
            group = group[0] if isinstance(group, list) else group
        group["qqqqqqqqqqqq"] = "1"
        config.write_text(text(rig)[1:-1])
        error = run(BUILD / "stitchctl", "check", config, status=2).stderr
        if expected := re.search(r"qqq is unknown; expected (.*)", error):
            return set(re.split(r", | or ", expected[1]))
    raise AssertionError(f"{'.'.join(path)} is no group: {error}")


def config_keys(groups, folder):
    return sorted(
        ".".join([*path, key])
        for path in groups
        for key in keys_by_the_parser(path, folder / "keys.conf")
    )


def fields(value, path=""):
    """Such as ".cameras[].fps number". A field that is null has a line without a type."""
    if isinstance(value, dict):
        found = {line for key, each in value.items() for line in fields(each, f"{path}.{key}")}
    elif isinstance(value, list):
        found = {line for each in value for line in fields(each, f"{path}[]")}
    else:
        kind = {bool: " boolean", int: " number", float: " number", str: " text"}
        found = {path + kind.get(type(value), "")}
    return sorted(found)


def answers(stitchd, requests):
    """The status, media type and JSON fields of the answer to each "METHOD PATH [BODY]"."""
    found = []
    for request in requests:
        method, path, *body = request.split(" ", 2)
        response = stitchd.exchange(path, method, *body)
        media = response.headers.get_content_type()
        found.append(f"{request} -> {response.status} {media}")
        if media == "application/json":
            found += [f"{request} -> {line}" for line in fields(json.loads(response.body))]
    return sorted(found)


def metrics(stitchd):
    """Each one's type, and each series with its labels' names and those values that are ours."""
    text = stitchd.request("/metrics")[1].decode()
    found = set(re.findall(r"(?m)^# TYPE (.*)", text))
    for name, labels in re.findall(r"(?m)^(stitchd_\w+)(?:\{(.*)\})? \S+$", text):
        pairs = re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)
        ours = ("colour", "quantile", "stage", "to")
        found.add(" ".join([name, *sorted(f"{k}={v}" if k in ours else k for k, v in pairs)]))
    return sorted(found)


def element():
    """The pad templates, and each property with its type and default."""
    text = run(
        gst_inspect(), f"--gst-plugin-load={PLUGIN}", "stitch", env=plugin_environment()
    ).stdout
    properties = re.findall(r"(?m)^  ([\w-]+) *: .*\n +flags: .*\n +(\w+).*Default: (.*)", text)
    ours = ("backend", "config", "latency", "shortest")  # the base class's vary with GStreamer
    pads = re.findall(r"(SINK|SRC) template: '(.*)'\n +Availability: (.*)", text)
    return sorted(
        " ".join(each).strip() for each in [*pads, *(p for p in properties if p[0] in ours)]
    )
