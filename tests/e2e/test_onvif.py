"""A rig as an ONVIF camera: its services, its logins, and real clients on another host."""

import base64
import contextlib
import io
import json
import math
import re
import signal
import socket
import subprocess
import sys
import time

import pictures
import pytest
from harness import (
    TIMEOUT,
    Daemon,
    free_port,
    need_program,
    run,
    slow,
    wait_for,
)
from onvif_clients import (
    DEVICE_PATH,
    RECORDER_ADDRESS,
    RIG_ADDRESS,
    Client,
    entering,
    envelope,
    fault_of,
    give_address,
    libonvif_client,
    npm_client,
    other_host,
    parse,
    username_token,
    with_login,
)
from streams import Scene, in_namespace, stream, wait_for_sink

USER, PASSWORD = "nvr", "correct-horse"
LOGIN = f'user = "{USER}"; password = "{PASSWORD}";'
ODD_NAME = "<a> & 'b' ]]> café \uffff" + "x" * 60
IN_VIEW = "http://www.onvif.org/ver10/tptz/PanTiltSpaces/TranslationSpaceFov"
VIEWS = (
    'views = ( { name = "gate"; width = 160; height = 96; yaw = 57; pitch = -12; hfov = 50;'
    ' min_hfov = 10; max_hfov = 90; }, { name = "cube"; projection = "cubemap"; width = 96;'
    " height = 64; } );\n"
)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    return Scene(tmp_path_factory.mktemp("scene"))


def config_of(scene, onvif, *streams):
    return scene.config(*streams) + VIEWS + (f"onvif = {{ {onvif} }};\n" if onvif else "")


@pytest.fixture(scope="module")
def rig(scene, tmp_path_factory):
    port, rtsp = free_port(), free_port()
    at = f"127.0.0.1:{rtsp}"
    streams = (
        stream("main", serve=f"rtsp://{at}/main", codec="mjpeg", width=160, fps=1),
        stream("gate", view="gate", fps=5, serve=f"rtsp://own:its-own@{at}/the gate"),
        stream("small", view="gate", codec="h265", width=80, serve=f"rtsp://{at}/small"),
        stream(ODD_NAME, view="cube", serve=f"rtsp://{at}/cube", audio="silence"),
        stream("elsewhere", view="cube", codec="raw", fps=1, pipeline="fakesink"),
    )
    config = config_of(scene, f'listen = "127.0.0.1:{port}"; {LOGIN}', *streams)
    stitchd = Daemon(tmp_path_factory.mktemp("rig"), config)
    stitchd.client, stitchd.rtsp = Client(port, USER, PASSWORD), rtsp
    yield stitchd
    assert stitchd.stop() == 0, stitchd.log
    assert PASSWORD not in stitchd.log


def view_of(stitchd):
    return json.loads(stitchd.request("/api/v1/views/gate")[1])


def angles_of(stitchd):
    view = view_of(stitchd)
    return pytest.approx([view["yaw"], view["pitch"], view["hfov"]], abs=1e-3)


def play(uri, prefix=()):
    command = pictures.decode_command(uri, ("-rtsp_transport", "tcp"))
    return pictures.parse(run(*prefix, *command, text=False).stdout)


def basic(login):
    return "Basic " + base64.b64encode(login.encode()).decode()


def describe(port, path, login=None):
    header = f"Authorization: {basic(login)}\r\n" if login else ""
    request = f"DESCRIBE rtsp://127.0.0.1:{port}{path} RTSP/1.0\r\nCSeq: 1\r\n{header}\r\n"
    with socket.create_connection(("127.0.0.1", port), TIMEOUT) as viewer:
        viewer.sendall(request.encode())
        return viewer.recv(4096).decode()


def check_is_gate(picture, stitchd):
    """The scene is still, and the panorama is nothing like the view."""
    view = pictures.snapshot(stitchd, "view=gate")
    assert picture.shape == view.shape
    assert pictures.psnr(picture, view) > 28


# Device and media


def test_the_device_lists_its_services_and_its_identity(rig):
    services = Client(rig.client.port).call("device", "GetServices", IncludeCapability="true")
    addresses = [each.findtext("XAddr") for each in services]
    assert len(addresses) == 4
    for address in addresses:
        path = address.removeprefix(f"http://127.0.0.1:{rig.client.port}")
        assert rig.client.send(envelope("device", "GetHostname"), path=path).status == 200
    assert services.find("Service/Capabilities/Capabilities[@MoveStatus='true']") is not None

    information = rig.client.call("device", "GetDeviceInformation")
    assert information.findtext("Model") == rig.config.stem
    guid = rig.client.call("device", "GetEndpointReference").findtext("GUID")
    assert guid == "urn:uuid:" + information.findtext("SerialNumber")
    assert rig.client.call("device", "GetNetworkInterfaces").findtext(".//Address") == "127.0.0.1"
    assert fault_of(rig.client.ask("device", "SystemReboot")) == "ActionNotSupported"
    assert (
        fault_of(rig.client.ask("device", "GetCapabilities", Category="Events")) == "NoSuchService"
    )


def test_each_served_stream_is_a_profile_and_h265_is_only_in_media2(rig):
    def summary(profile, encoder, ptz):
        texts = ("Encoding", "Resolution/Width", "Resolution/Height", "RateControl/FrameRateLimit")
        found = [profile.findtext(f".//{encoder}/{path}") for path in texts]
        return [profile.findtext("Name"), *found, profile.findtext(f".//{ptz}/Name")]

    wanted = [
        ["main", "JPEG", "160", "80", "1", None],
        ["gate", "H264", "160", "96", "5", "gate"],
        ["small", "H265", "80", "48", "15", "gate"],
        [ODD_NAME.replace("\uffff", "?")[:64], "H264", "96", "64", "15", "cube"],
    ]
    second = rig.client.call("media2", "GetProfiles", Type="All")
    assert [summary(each, "VideoEncoder", "PTZ") for each in second] == wanted
    assert second[3].findtext(".//AudioEncoder/Encoding") == "mpeg4-generic"
    assert re.fullmatch(r"\w{1,64}", second[3].get("token"))
    assert rig.client.call("media2", "GetProfiles").find(".//VideoEncoder") is None

    wanted[2][1:5] = [None] * 4
    first = rig.client.call("media", "GetProfiles")
    assert [summary(p, "VideoEncoderConfiguration", "PTZConfiguration") for p in first] == wanted
    assert len(rig.client.call("media", "GetVideoSources")) == 3
    assert len(rig.client.call("ptz", "GetNodes")) == 2
    assert fault_of(rig.client.ask("media", "GetProfile", ProfileToken="elsewhere")) == "NoProfile"


def test_a_setting_can_be_set_only_to_what_it_is(rig):
    def set_width(width):
        resolution = f"<Resolution><Width>{width}</Width><Height>96</Height></Resolution>"
        content = f'<Configuration token="video_gate">{resolution}</Configuration>'
        return rig.client.ask("media", "SetVideoEncoderConfiguration", content)

    assert set_width(160).status == 200
    assert fault_of(set_width(320)) == "ConfigModify"

    for service, old, new in (
        ("media", "<Quality>", "<Quality>1"),
        ("media", "<EncodingInterval>1", "<EncodingInterval>2"),
        ("media", ">High<", ">Baseline<"),
        ("media2", '"High"', '"Main"'),
    ):
        answer = rig.client.ask(service, "GetVideoEncoderConfigurations", ProfileToken="gate").body
        same = re.search(r"Response>(.*)</\w+:Get", answer.decode())[1]
        same = re.sub(r"\b(tt|trt|tr2):", "", same).replace("Configurations", "Configuration")
        rig.client.call(service, "SetVideoEncoderConfiguration", same)
        refusal = rig.client.ask(service, "SetVideoEncoderConfiguration", same.replace(old, new))
        assert refusal.status == 400 and fault_of(refusal) == "ConfigModify", new

    answer = rig.client.ask("ptz", "GetConfiguration", PTZConfigurationToken="ptz_gate").body
    same = re.sub(r"\b(tt|tptz):", "", re.search(r"Response>(.*)</tptz:Get", answer.decode())[1])
    rig.client.call("ptz", "SetConfiguration", same)
    for old, new in (("PT10S", "PT1S"), ("<Min>-1<", "<Min>0<"), ("TranslationGeneric", "Other")):
        refusal = rig.client.ask("ptz", "SetConfiguration", same.replace(old, new))
        assert fault_of(refusal) == "ConfigModify"


def test_the_one_login_opens_the_snapshots_and_the_streams(rig):
    uri = rig.client.call("media", "GetStreamUri", ProfileToken="gate").findtext(".//Uri")
    assert uri == f"rtsp://127.0.0.1:{rig.rtsp}/the%20gate"
    check_is_gate(play(with_login(uri, USER, PASSWORD)), rig)

    assert " 200 " in describe(rig.rtsp, "/the%20gate", "own:its-own")
    for wrong in (f"own:{PASSWORD}", f"{USER}:its-own", ":"):
        refusal = describe(rig.rtsp, "/the%20gate", wrong)
        assert re.search(r"^RTSP/1.0 401 .*WWW-Authenticate: Digest ", refusal, re.S)

    uri = rig.client.call("media2", "GetSnapshotUri", ProfileToken="gate").findtext("Uri")
    curl = [need_program("curl"), "-sf", "--noproxy", "*", uri]
    jpeg = run(*curl, "--digest", "-u", f"{USER}:{PASSWORD}", text=False).stdout
    check_is_gate(pictures.load(io.BytesIO(jpeg)), rig)
    for wrong in ((), ("--digest", "-u", f"{USER}:wrong"), ("-u", f"{USER}:{PASSWORD}")):
        assert run(*curl, *wrong, "-w", "%{http_code}", status=22).stdout == "401"


# PTZ


def vector(name, pan_tilt=None, zoom=None, space=None):
    content = ""
    if pan_tilt:
        content += f'<PanTilt x="{pan_tilt[0]}" y="{pan_tilt[1]}"'
        content += f' space="{space}"/>' if space else "/>"
    return f"<{name}>{content}" + ("" if zoom is None else f'<Zoom x="{zoom}"/>') + f"</{name}>"


@pytest.fixture
def ptz(rig):
    def call(operation, content="", **fields):
        return rig.client.call("ptz", operation, content, ProfileToken="gate", **fields)

    call("AbsoluteMove", vector("Position", (0, 0), 0))
    return call


def moving(ptz):
    return [each.text == "MOVING" for each in ptz("GetStatus").find(".//MoveStatus")]


def test_absolute_and_relative_moves_are_in_the_stated_spaces(rig, ptz):
    assert angles_of(rig) == [0, 0, 90]
    ptz("AbsoluteMove", vector("Position", (0.9, -0.25)))
    ptz("AbsoluteMove", vector("Position", zoom=0.5))
    assert angles_of(rig) == [162, -22.5, 30]
    ptz("RelativeMove", vector("Translation", (0.2, 0.25), 0.75))
    assert angles_of(rig) == [-162, 0, 10]
    position = ptz("GetStatus").find(".//Position")
    assert [position[0].get("x"), position[0].get("y"), position[1].get("x")] == ["-0.9", "0", "1"]

    # What is half-way to the top edge of the picture comes to its middle.
    ptz("AbsoluteMove", vector("Position", (0, 0), 0))
    ptz("RelativeMove", vector("Translation", (0, 0.5), 0.5, IN_VIEW))
    assert angles_of(rig) == [0, math.degrees(math.atan(0.5 * 96 / 160)), 30]
    assert moving(ptz) == [False, False]


def test_continuous_moves_stop_by_parts_and_by_their_timeout(rig, ptz):
    ptz("ContinuousMove", vector("Velocity", (0.01, -0.01), 0.01), Timeout="PT1H")
    wait_for(lambda: (v := view_of(rig))["yaw"] > 0 > v["pitch"] and v["hfov"] < 90, "a move")
    ptz("Stop", PanTilt="true", Zoom="false")
    assert moving(ptz) == [False, True]
    ptz("Stop")
    assert moving(ptz) == [False, False]

    ptz("AbsoluteMove", vector("Position", (0, 0), 0))
    ptz("ContinuousMove", vector("Velocity", (-1, 0)), Timeout="PT0.1S")
    wait_for(lambda: not any(moving(ptz)), "the timeout")
    assert angles_of(rig) == [-9, 0, 90]


def test_even_the_smallest_move_with_a_speed_lasts_as_long_as_frigate_needs(ptz):
    began = time.monotonic()
    ptz("RelativeMove", vector("Translation", (0, 0), space=IN_VIEW) + vector("Speed", (1, 1)))
    wait_for(lambda: not any(moving(ptz)), "the view to rest")
    assert time.monotonic() - began >= 0.1


def test_a_move_settles_though_nobody_has_asked_for_its_status(rig, ptz):
    """It takes 0.25 s at full speed, as long again to start and stop, and 0.2 s to settle."""
    began = time.monotonic()
    ptz("AbsoluteMove", vector("Position", (0.25, 0)) + vector("Speed", (1, 1)))
    wait_for(lambda: not view_of(rig)["moving"], "the view to arrive")
    wait_for(lambda: not any(moving(ptz)), "the view to settle")
    assert time.monotonic() - began >= 0.7

    ptz("AbsoluteMove", vector("Position", (1, 0)) + vector("Speed", (0.001, 0.001)))
    rig.request("/api/v1/views/gate", "PATCH", '{"stop": true}')
    wait_for(lambda: not any(moving(ptz)), "the console's stop")


def test_presets_and_home_are_those_of_the_http_interface(rig, ptz):
    ptz("AbsoluteMove", vector("Position", (0.25, 0.5), 1))
    token = ptz("SetPreset", PresetName="a &lt;b&gt; &amp; é").findtext("PresetToken")
    assert [each["name"] for each in view_of(rig)["presets"]] == ["a <b> & é"]
    (preset,) = ptz("GetPresets")
    assert (preset.get("token"), preset.findtext("Name")) == (token, "a <b> & é")

    ptz("GotoHomePosition")
    assert angles_of(rig) == [57, -12, 50]
    ptz("GotoPreset", vector("Speed", (1, 1)), PresetToken=token)
    wait_for(lambda: not any(moving(ptz)), "the preset")
    assert angles_of(rig) == [45, 45, 10]
    ptz("SetHomePosition")
    assert ptz("SetPreset", PresetName="home", PresetToken=token).findtext("PresetToken") == token
    ptz("RemovePreset", PresetToken=token)
    ptz("AbsoluteMove", vector("Position", (0, 0), 0))
    ptz("GotoHomePosition")
    assert angles_of(rig) == [45, 45, 10]
    assert not view_of(rig)["presets"]


def test_a_wrong_move_gets_its_fault_and_moves_nothing(rig, ptz):
    for profile, operation, content, fault in (
        ("none", "GetStatus", "", "NoProfile"),
        ("main", "AbsoluteMove", vector("Position", (0.5, 0)), "NoPTZProfile"),
        ("gate", "AbsoluteMove", "", "InvalidArgs"),
        ("gate", "AbsoluteMove", vector("Position", (1.1, 0)), "InvalidPosition"),
        ("gate", "AbsoluteMove", vector("Position", ("NaN", 0)), "InvalidPosition"),
        ("gate", "AbsoluteMove", vector("Position", (0.5, 0), -0.5), "InvalidPosition"),
        ("gate", "AbsoluteMove", vector("Position", (0.5, 0), space=IN_VIEW), "SpaceNotSupported"),
        ("gate", "RelativeMove", vector("Translation", (0, "INF")), "InvalidTranslation"),
        ("gate", "GotoHomePosition", vector("Speed", (2, 2)), "InvalidSpeed"),
        ("gate", "ContinuousMove", vector("Velocity", (9, 0)), "InvalidVelocity"),
        ("gate", "ContinuousMove", vector("Velocity", (1, 0)) + "<Timeout>5</Timeout>", "Timeout"),
        ("gate", "GotoPreset", "<PresetToken>none</PresetToken>", "NoToken"),
        ("gate", "SetPreset", f"<PresetName>{'x' * 129}</PresetName>", "InvalidPresetName"),
    ):
        response = rig.client.ask("ptz", operation, content, ProfileToken=profile)
        assert (response.status, fault_of(response)[: len(fault)]) == (400, fault), content
    assert angles_of(rig) == [0, 0, 90]


# Who may ask


def test_a_token_serves_once_and_only_what_the_specification_opens_needs_none(rig):
    def send(operation, token=""):
        return rig.client.send(envelope("device", operation, header=token))

    assert send("GetSystemDateAndTime").status == 200
    assert send("GetSystemDateAndTime", username_token(USER, PASSWORD, 3600)).status == 200
    for operation in ("GetDeviceInformation", "GetUsers", "NoSuchThing"):
        refusal = send(operation)
        assert (refusal.status, fault_of(refusal)) == (401, "NotAuthorized")

    used, overheard = username_token(USER, PASSWORD, 200), username_token(USER, PASSWORD)
    assert send("GetUsers", used).status == send("GetHostname", overheard).status == 200
    for token, reason in (
        (used, "used before"),
        (overheard, "used before"),
        (username_token(USER, PASSWORD, 400), "out of date"),
        (username_token(USER, PASSWORD, -400), "out of date"),
        (username_token(USER, "wrong"), "is wrong"),
        (username_token("other", PASSWORD), "is wrong"),
    ):
        refusal = send("GetUsers", token)
        assert (refusal.status, fault_of(refusal)) == (400, "NotAuthorized")
        assert reason in refusal.body.decode()


def test_an_http_digest_serves_once_and_for_one_path(rig):
    body, url = envelope("device", "GetUsers"), f"http://127.0.0.1:{rig.client.port}{DEVICE_PATH}"
    login = ("--digest", "-u", f"{USER}:{PASSWORD}")
    curl = run(need_program("curl"), "-sfv", "--noproxy", "*", *login, "-d", body, url)
    assert parse(curl.stdout).findtext(".//Username") == USER

    sent = {"Authorization": re.search(r"> Authorization: (.*)", curl.stderr)[1].strip()}
    replay = rig.client.send(body, sent)
    assert replay.status == 401
    assert "stale=true" in replay.headers["WWW-Authenticate"]
    assert rig.client.send(body, sent, path="/onvif/ptz_service").status == 401

    # Told that its nonce is stale, a client would send the same token again, as a replay.
    assert rig.client.ask("device", "GetUsers", headers=sent).status == 200
    assert Client(rig.client.port, USER, "no").ask("device", "GetUsers", headers=sent).status == 401
    wrong = {"Authorization": sent["Authorization"].replace(f'"{USER}"', '"other"')}
    assert rig.client.ask("device", "GetUsers", headers=wrong).status == 401

    # A client that has only Basic may send it beside its token.
    sent = {"Authorization": basic(f"{USER}:{PASSWORD}")}
    assert rig.client.send(body, sent).status == 401
    assert rig.client.ask("device", "GetUsers", headers=sent).status == 200


def test_other_sites_and_bad_messages_are_refused(rig):
    for headers in ({"Origin": "http://other.example"}, {"Sec-Fetch-Site": "cross-site"}):
        assert rig.client.ask("device", "GetUsers", headers=headers).status == 403
    good = envelope("device", "GetHostname")
    assert fault_of(rig.client.send('<!DOCTYPE a [<!ENTITY b "c">]>' + good)) == "WellFormed"
    assert fault_of(rig.client.send(good.replace("2003/05", "2001"))) == "VersionMismatch"
    assert rig.client.send(headers={"Content-Length": "65537"}).status == 413
    assert rig.client.send(method="GET").status == 405
    assert rig.client.send(path="/api/v1/status", method="GET").status == 404

    def address_for(host):
        services = rig.client.call("device", "GetServices", headers={"Host": host})
        return services.findtext(".//XAddr").removesuffix(DEVICE_PATH)

    assert address_for("rig.example:81") == "http://rig.example:81"
    assert address_for("[::1]") == f"http://[::1]:{rig.client.port}"
    assert address_for('a"<b>/') == f"http://127.0.0.1:{rig.client.port}"


def test_the_password_is_in_no_status_or_report(rig):
    shown = rig.request("/api/v1/status")[1] + rig.request("/api/v1/capture", "POST")[1]
    assert b'"onvif"' in shown
    assert PASSWORD.encode() not in shown


def test_guessing_is_throttled(rig):
    guesser = Client(rig.client.port, USER, "wrong")
    statuses = (guesser.ask("device", "GetUsers").status for _ in range(2000))
    assert 429 in statuses
    wait_for(lambda: rig.client.ask("device", "GetUsers").status == 200, "the throttle to open")


def test_a_recorder_that_waits_for_the_rig_is_never_asked_for_basic(scene, daemon):
    """It would answer with the password in the clear."""
    port, rtsp = free_port(), free_port()
    at = f"127.0.0.1:{rtsp}"
    uris = [f"rtsp://own:its-own@{at}/gate", f"rtsp://{USER}:{PASSWORD}@{at}/same"]
    gate = stream("gate", view="gate", serve=uris)
    stitchd = daemon(config_of(scene, None, stream("other", codec="raw", pipeline="fakesink")))
    stitchd.config.write_text(config_of(scene, f'listen = "127.0.0.1:{port}"; {LOGIN}', gate))
    stitchd.process.send_signal(signal.SIGHUP)
    answer, deadline = "", time.monotonic() + TIMEOUT
    while " 401 " not in answer and time.monotonic() < deadline:
        time.sleep(0.001)
        with contextlib.suppress(ConnectionError):
            answer = describe(rtsp, "/gate")
    assert "WWW-Authenticate: Digest " in answer

    # The login opens a path though it is also another's own, for which the server has a role.
    wait_for(lambda: " 401 " in describe(rtsp, "/same"), "the other path")
    assert " 200 " in describe(rtsp, "/gate", f"{USER}:{PASSWORD}")


def test_it_follows_reloads(scene, daemon):
    port, other, rtsp = free_port(), free_port(), free_port()
    gate = stream("gate", view="gate", serve=f"rtsp://own:its-own@127.0.0.1:{rtsp}/gate")

    def config(port, login=""):
        return config_of(scene, port and f'listen = "127.0.0.1:{port}"; {login}', gate)

    def status_of(client, **options):
        try:
            return client.ask("media", "GetProfiles", **options).status
        except ConnectionError:
            return None

    stitchd = daemon(config(None))
    assert status_of(Client(port)) is None
    stitchd.reload(config(port))
    assert status_of(Client(port)) == 200
    assert status_of(Client(port), headers={"Host": "rebound.example"}) == 403

    with socket.create_server(("127.0.0.1", other)):
        refusal = stitchd.reload(config(other, LOGIN), status=1)
    assert "cannot listen for ONVIF" in refusal.stderr
    assert status_of(Client(port)) == 200

    stitchd.reload(config(other, LOGIN))
    assert [status_of(Client(port)), status_of(Client(other))] == [None, 401]
    uri = f"rtsp://{USER}:{PASSWORD}@127.0.0.1:{rtsp}/gate"
    watch = [need_program("ffmpeg"), "-v", "quiet", "-rtsp_transport", "tcp", "-i", uri]
    with subprocess.Popen(
        [*watch, "-c", "copy", "-f", "null", "-"], stdin=subprocess.PIPE
    ) as viewer:
        try:
            wait_for_sink(stitchd, 0, lambda sink: sink["viewers"] == 1, "to be watched")
            stitchd.reload(config(other, LOGIN.replace(PASSWORD, "another-one")))
            viewer.wait(TIMEOUT)
        finally:
            viewer.kill()
    assert status_of(Client(other, USER, PASSWORD)) == 400
    assert status_of(Client(other, USER, "another-one")) == 200
    stitchd.reload(config(None))
    assert status_of(Client(other)) is None


# Real clients, on another host

HEAR = f"""
import socket
ear = socket.socket(type=socket.SOCK_DGRAM)
ear.bind(("", 3702))
ear.settimeout({10 * TIMEOUT})
group = socket.inet_aton("239.255.255.250") + socket.inet_aton("{RECORDER_ADDRESS}")
ear.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group)
print(flush=True)
while b"/Bye<" not in (message := ear.recv(8192)):
    if b"/Hello<" in message:
        hello = message
print(hello.replace(b"\\n", b"").decode(), message.replace(b"\\n", b"").decode(), sep="\\n")
"""


@pytest.fixture
def far_rig(scene, daemon, tmp_path):
    """A rig in a network of its own, and the start of a command on the other host there."""
    gate = stream("gate", view="gate", serve=["rtsp://127.0.0.1:554/a", "rtsp://o:p@0.0.0.0/gate"])
    small = stream("small", view="gate", codec="h265", width=80, serve="rtsp://0.0.0.0/small")
    config = config_of(scene, f'listen = "0.0.0.0:8000"; discovery = true; {LOGIN}', gate, small)
    program = in_namespace(tmp_path, "--net", "ip link set lo up")
    stitchd = daemon(config, program=program, name="north yard")
    with other_host(stitchd) as stitchd.recorder:
        yield stitchd


def find_and_steer_with_npm(stitchd, login):
    seen = json.loads(run(*stitchd.recorder, *npm_client(), USER, PASSWORD, "gate", login).stdout)
    (found,) = seen["found"]
    assert found["XAddrs"] == f"http://{RIG_ADDRESS}:8000{DEVICE_PATH}"
    assert found["endpointReference"]["address"].endswith(seen["information"]["serialNumber"])
    assert seen["encodings"] == [["gate", "H264"], ["small", "H265"]]
    assert seen["stream"] == f"rtsp://{RIG_ADDRESS}:8554/gate"
    assert seen["centred"] == pytest.approx({"x": -75 / 180, "y": 0, "zoom": 0.5}, abs=1e-6)
    assert angles_of(stitchd) == [-90, 0, 30]
    return seen


def test_real_clients_on_another_host_find_play_and_steer(far_rig, tmp_path):
    hear = [*far_rig.recorder, sys.executable, "-c", HEAR]
    libonvif = [*far_rig.recorder, *libonvif_client(tmp_path), USER, PASSWORD, 0]
    with subprocess.Popen(hear, stdout=subprocess.PIPE, text=True) as ear:
        try:
            ear.stdout.readline()
            give_address(far_rig)
            seen = find_and_steer_with_npm(far_rig, "token")

            name, uri, size = run(*libonvif, "save", "right").stdout.splitlines()
            assert (name, uri, size) == ("north yard stitchd", seen["stream"], "160x96")
            wait_for(lambda: view_of(far_rig)["yaw"] != -90, "libonvif's move")
            run(*libonvif, "stop", "return")
            assert angles_of(far_rig) == [-90, 0, 30]
            check_is_gate(play(with_login(uri, USER, PASSWORD), far_rig.recorder), far_rig)

            assert far_rig.stop() == 0
            hello, bye = map(parse, ear.communicate(timeout=TIMEOUT)[0].splitlines())
        finally:
            ear.kill()
    endpoint = seen["found"][0]["endpointReference"]["address"]
    assert hello.findtext(".//Address") == bye.findtext(".//Address") == endpoint
    assert hello.findtext(".//XAddrs") == seen["found"][0]["XAddrs"]


@slow
def test_npm_logs_in_by_http_digest_and_onvif_util_lists_the_rig(far_rig):
    give_address(far_rig)
    seen = find_and_steer_with_npm(far_rig, "digest")
    assert RIG_ADDRESS in run(*far_rig.recorder, need_program("onvif-util"), "-a").stdout

    small = play(seen["stream"].replace("gate", "small"), far_rig.recorder)
    assert small.shape == (48, 80, 3)
    curl = [need_program("curl"), "-sf", "--noproxy", "*", "--digest", "-u", f"{USER}:{PASSWORD}"]
    jpeg = run(*far_rig.recorder, *curl, seen["snapshot"], text=False).stdout
    check_is_gate(pictures.load(io.BytesIO(jpeg)), far_rig)


@slow
@pytest.mark.parametrize("listen", ["127.0.0.1", "[::]"])
def test_discovery_tells_other_hosts_only_of_what_they_can_reach(scene, daemon, tmp_path, listen):
    gate = stream("gate", view="gate", serve="rtsp://0.0.0.0/gate")

    def config(discovery):
        return config_of(scene, f'listen = "{listen}:8000"; discovery = {discovery}; {LOGIN}', gate)

    def found_from(place):
        return re.findall(r"[\d.]{7,}", run(*place, need_program("onvif-util"), "-a").stdout)

    set_up = "ip link set lo up multicast on && ip route add 224.0.0.0/4 dev lo"
    stitchd = daemon(config("false"), program=in_namespace(tmp_path, "--net", set_up))
    here = entering(stitchd.process.pid)
    with other_host(stitchd) as there:
        give_address(stitchd)
        assert found_from(here) == found_from(there) == []
        stitchd.reload(config("true"))
        found = wait_for(lambda: found_from(here), "the rig"), found_from(there)
        assert found == (([RIG_ADDRESS], [RIG_ADDRESS]) if listen == "[::]" else ([listen], []))
        stitchd.reload(config("false"))
        assert found_from(here) == []
