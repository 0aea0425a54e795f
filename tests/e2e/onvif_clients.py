"""Clients of ONVIF: a plain one that can misbehave, npm's and libonvif, and a network for them."""

import base64
import contextlib
import hashlib
import http.client
import os
import re
import subprocess
import xml.etree.ElementTree as ET
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from harness import SOURCE, TIMEOUT, exchange, need_program, run

SERVICES = {
    "device": "http://www.onvif.org/ver10/device/wsdl",
    "media": "http://www.onvif.org/ver10/media/wsdl",
    "media2": "http://www.onvif.org/ver20/media/wsdl",
    "ptz": "http://www.onvif.org/ver20/ptz/wsdl",
}
WSS = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-"
DEVICE_PATH = "/onvif/device_service"


def envelope(service, operation, content="", header=""):
    return (
        f'<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"><s:Header>{header}'
        f'</s:Header><s:Body><{operation} xmlns="{SERVICES[service]}">{content}</{operation}>'
        "</s:Body></s:Envelope>"
    )


def username_token(user, password, late_s=0):
    nonce = os.urandom(16)
    created = (datetime.now(timezone.utc) - timedelta(seconds=late_s)).isoformat()
    digest = hashlib.sha1(nonce + created.encode() + password.encode()).digest()
    return (
        f'<Security xmlns="{WSS}wssecurity-secext-1.0.xsd" s:mustUnderstand="1"><UsernameToken>'
        f'<Username>{user}</Username><Password Type="{WSS}username-token-profile-1.0#'
        f'PasswordDigest">{base64.b64encode(digest).decode()}</Password>'
        f"<Nonce>{base64.b64encode(nonce).decode()}</Nonce>"
        f'<Created xmlns="{WSS}wssecurity-utility-1.0.xsd">{created}</Created>'
        "</UsernameToken></Security>"
    )


def parse(message):
    """Its elements are named without their namespaces."""
    root = ET.fromstring(message)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def fault_of(response):
    """Its innermost code, such as NoProfile."""
    return [value.text for value in parse(response.body).iter("Value")][-1].partition(":")[2]


class Client:
    def __init__(self, port, user=None, password=None):
        self.port, self.user, self.password = port, user, password

    def send(self, body=None, headers=None, path=DEVICE_PATH, method="POST"):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        return exchange(connection, path, method, body and body.encode(), headers)

    def ask(self, service, operation, content="", headers=None, **fields):
        content = "".join(f"<{name}>{text}</{name}>" for name, text in fields.items()) + content
        header = username_token(self.user, self.password) if self.user else ""
        return self.send(envelope(service, operation, content, header), headers)

    def call(self, service, operation, content="", **fields):
        response = self.ask(service, operation, content, **fields)
        assert response.status == 200, response.body
        return parse(response.body).find(f"Body/{operation}Response")


def npm_client():
    """The start of a command. scripts/test installs the package."""
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    modules = cache / "stitchd/npm-onvif/node_modules"
    if not (modules / "onvif").exists():
        pytest.skip("npm's onvif is not installed")
    script = SOURCE / "tests/data/onvif/client.js"
    return ["env", f"NODE_PATH={modules}", need_program("node"), script]


def libonvif_client(folder):
    need_program("onvif-util")
    source = SOURCE / "tests/e2e/libonvif_client.c"
    run(need_program("cc"), source, "-lonvif", "-o", folder / "libonvif-client")
    return [folder / "libonvif-client"]


RIG_ADDRESS, RECORDER_ADDRESS = "192.0.2.1", "192.0.2.2"


def entering(pid):
    return [need_program("nsenter"), f"--target={pid}", "--user", "--net", "--preserve-credentials"]


@contextlib.contextmanager
def other_host(stitchd):
    """For a daemon that was started by in_namespace(). Gives the start of a command that runs in a
    second network namespace, which is joined to the daemon's alone. The daemon's end has no address
    until give_address()."""
    there = entering(stitchd.process.pid)
    hold = [*there, "unshare", "--net", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        link = f"ip link add rig up type veth peer name recorder netns {holder.pid}"
        if subprocess.run([*there, *link.split()], capture_output=True, check=False).returncode:
            pytest.skip("cannot make a veth pair")
        here = entering(holder.pid)
        set_up = (
            f"ip link set lo up && ip address add {RECORDER_ADDRESS}/24 dev recorder &&"
            " ip link set recorder up && ip route add 224.0.0.0/4 dev recorder"
        )
        run(*here, "sh", "-c", set_up)
        yield here


def give_address(stitchd):
    run(*entering(stitchd.process.pid), "ip", "address", "add", f"{RIG_ADDRESS}/24", "dev", "rig")


def with_login(uri, user, password):
    return re.sub("://", f"://{user}:{password}@", uri, count=1)
