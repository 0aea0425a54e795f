"""stitchd as a service: its command line, what it tells systemd, and its unit's text.

tests/vm runs the unit under a real systemd.
"""

import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pictures
import pytest
from harness import (
    BUILD,
    SOURCE,
    TIMEOUT,
    free_port,
    link_plugins,
    need_encoder,
    need_rtsp_server,
    run,
    sim_rig,
    wait_for,
)
from threads import hung_thread

STITCHD = BUILD / "stitchd"
NOBODY = 65534


class Systemd:
    """The receiving end of sd_notify()."""

    def __init__(self, folder):
        self.path = f"{folder}/notify"
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.socket.bind(self.path)
        self.socket.setblocking(False)
        os.chmod(self.path, 0o666)
        self.heard = []

    def listen(self):
        """Every assignment so far. The kernel queues only a few, so call it often."""
        try:
            while True:
                self.heard += self.socket.recv(4096).decode().splitlines()
        except BlockingIOError:
            return self.heard

    def wait_for(self, pattern):
        wait_for(lambda: any(re.fullmatch(pattern, line) for line in self.listen()), pattern)


@pytest.fixture
def public():
    """A folder with a short name, that any user can reach."""
    with tempfile.TemporaryDirectory(prefix="stitchd-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


@pytest.fixture
def systemd(public):
    listener = Systemd(public)
    with listener.socket:
        yield listener


@pytest.fixture
def config(tmp_path):
    (tmp_path / "rig.conf").write_text(sim_rig(fps=5))
    return tmp_path / "rig.conf"


def test_help_and_version():
    assert "--backend" in run(STITCHD, "--help").stdout
    assert re.match(r"stitchd \d+\.\d+\.\d+", run(STITCHD, "--version").stdout)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "usage"),
        ("rig.conf rig.conf", "usage"),
        ("rig.conf --colour", "--colour"),
        ("rig.conf --backend abacus", "abacus"),
        ("missing.conf", "missing.conf"),
    ],
)
def test_a_bad_command_line_gives_2(config, arguments, message):
    assert message in run(STITCHD, *arguments.split(), cwd=config.parent, status=2).stderr


def test_a_bad_config_gives_2_and_becomes_the_status_line(config, systemd):
    config.write_text(sim_rig(fps=0))
    run(STITCHD, config, env=os.environ | {"NOTIFY_SOCKET": systemd.path}, status=2)
    (line,) = systemd.listen()
    assert re.match(r"STATUS=.*rig.conf:3: panorama.fps is 0", line)


def test_a_socket_that_is_in_use_gives_1_and_stays_its_owners(daemon, config):
    first = daemon(sim_rig(fps=5))
    assert "in use" in run(STITCHD, config, "--socket", first.socket, status=1).stderr
    assert first.status()["panorama"]["frames"] > 0
    assert first.stop(signal.SIGINT) == 0


def test_cuda_never_falls_back_and_auto_says_why(daemon, config, public):
    """Any GPU that the machine has is hidden."""
    no_gpu = {"CUDA_VISIBLE_DEVICES": "-1"}
    command = (STITCHD, config, "--socket", public / "control.sock")
    result = run(*command, "--backend", "cuda", env=os.environ | no_gpu, status=1)
    reason = re.search(r"cannot stitch with CUDA: (.+)", result.stderr)[1]
    config.write_text(sim_rig().replace('"cpu"', '"cuda"'))
    run(*command, env=os.environ | no_gpu, status=1)

    stitchd = daemon(sim_rig(fps=5).replace('"cpu"', '"auto"'), env=no_gpu)
    assert f"warning: stitching on the CPU, because {reason}" in stitchd.log
    assert reason in stitchd.reload(config.read_text(), status=1).stderr
    assert stitchd.status()["backend"] == "cpu"


def test_ready_comes_with_the_first_panorama(daemon, systemd):
    """The first is held back for a while, for the camera that is missing."""
    rig = sim_rig(fps=5, cameras={0: 'source = "missing.png";'})
    stitchd = daemon(rig, env={"NOTIFY_SOCKET": systemd.path}, ready=False)
    stitchd.wait_for_log("control is at")

    def producing():
        heard = list(systemd.listen())
        frames = stitchd.status()["panorama"]["frames"]
        assert frames or not heard, "it spoke before it produced"
        return frames

    wait_for(producing, "a panorama")
    systemd.wait_for("READY=1")
    systemd.wait_for(r"STATUS=\d+ fps on cpu; 3 of 4 cameras; 0 of 0 sinks")
    assert stitchd.stop() == 0
    assert systemd.listen().count("READY=1") == 1
    assert "STOPPING=1" in systemd.heard


def test_the_watchdog_is_fed_only_while_panoramas_come(daemon, systemd):
    stitchd = daemon(sim_rig(fps=10), env={"NOTIFY_SOCKET": systemd.path})
    systemd.wait_for("WATCHDOG=1")

    with hung_thread(stitchd.process.pid, "frames"):
        systemd.listen().clear()
        time.sleep(1.5)  # six times the interval between feeds
        # One may have been on its way, and one more owed for the last panoramas.
        assert systemd.listen().count("WATCHDOG=1") <= 2
        systemd.heard.clear()
    wait_for(lambda: systemd.listen().count("WATCHDOG=1") > 2, "the watchdog to be fed again")


def test_a_rig_whose_streams_are_all_idle_is_ready_and_feeds_the_watchdog(daemon, systemd):
    need_encoder("mjpeg")
    need_rtsp_server()
    config = f"""views = ({{ name = "gate"; width = 64; height = 32; }});
        streams = ({{ view = "gate"; codec = "mjpeg"; serve = "rtsp://:{free_port()}/gate"; }});"""
    stitchd = daemon(sim_rig(fps=10) + config, env={"NOTIFY_SOCKET": systemd.path})
    systemd.wait_for("READY=1")
    wait_for(lambda: systemd.listen().count("WATCHDOG=1") > 2, "the watchdog to be fed")
    status = stitchd.status()
    assert (status["panorama"]["stitched"], status["views"][0]["frames"]) == (0, 0)


def test_files_are_written_in_the_state_directory(daemon, public):
    need_encoder("mjpeg")
    stream = 'streams = ({ codec = "mjpeg"; send = "films/%d.mkv"; });'
    stitchd = daemon(sim_rig(fps=5) + stream, env={"STATE_DIRECTORY": str(public)})
    wait_for(lambda: list(public.glob("films/*.mkv")), "the recording")
    assert not (stitchd.folder / "films").exists()


def test_a_missing_plugin_is_named_to_an_unprivileged_user_with_no_environment(public, systemd):
    """The only variables are systemd's, and the one that chooses the plugins."""
    need_encoder("mjpeg")
    need_rtsp_server()
    port, plugins, home = free_port(), public / "plugins", public / "home"
    home.mkdir()
    home.chmod(0o777)
    link_plugins(
        plugins, "coreelements", "app", "videoconvert", "videoscale", "rtp", "rtpbin", "udp"
    )
    config = public / "rig.conf"
    stream = f'streams = ({{ codec = "mjpeg"; serve = "rtsp://127.0.0.1:{port}/main"; }});'
    config.write_text(sim_rig(fps=10) + stream)
    config.chmod(0o644)

    command = [shutil.copy(STITCHD, public), config]
    options = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    options["cwd"] = home
    options["env"] = {
        "NOTIFY_SOCKET": systemd.path,
        "RUNTIME_DIRECTORY": str(home),
        "GST_PLUGIN_SYSTEM_PATH": str(plugins),
    }
    message = run(*command, status=1, **options).stderr
    assert re.search(r"jpegenc.*gstreamer1.0-plugins-good", message)
    assert "READY=1" not in systemd.listen()

    link_plugins(plugins, "jpeg")
    process = subprocess.Popen(command, **options)
    try:
        systemd.wait_for("READY=1")
        systemd.socket.close()
        picture = pictures.decode(f"rtsp://127.0.0.1:{port}/main", ("-rtsp_transport", "tcp"))
        assert picture.shape == (160, 320, 3)
        assert picture.std() > 10
        process.terminate()
        assert process.wait(TIMEOUT) == 0
    finally:
        process.kill()
        process.wait()


def test_the_status_puts_each_delay_in_its_own_stage(daemon):
    need_encoder("mjpeg")
    source = "videotestsrc is-live=true ! video/x-raw,format=UYVY,width=64,height=48,framerate=5/1"
    cameras = {
        0: f'pipeline = "{source} ! identity sleep-time=80000";',
        1: f'pipeline = "{source}";',
    }
    streams = """streams = (
        { codec = "mjpeg"; encoder = "identity sleep-time=30000 ! jpegenc";
          pipeline = "fakesink"; },
        { codec = "mjpeg"; pipeline = "fakesink name=other"; });"""
    stitchd = daemon(sim_rig(width=64, fps=5, cameras=cameras) + streams)

    def medians(*parts):
        return {name: s["median_ms"] for part in parts for name, s in part["latency"].items()}

    def attributed(now):
        """Load only adds to a stage, so a wait can mend the upper bounds, but not the lower."""
        slow, quick = (
            medians(now["cameras"][i], now["panorama"], stream, *stream["sinks"])
            for i, stream in enumerate(now["streams"])
        )
        print(slow, quick)
        if min(stream["frames"] for stream in now["streams"]) < 5:
            return False
        assert slow.pop("capture") >= 78
        assert slow.pop("encode") >= 29
        return max(*slow.values(), *quick.values()) < 29

    stitchd.wait_for_status(attributed, "the other stages to be free of the delays")


# The version of systemd that brought each directive, or value, that we use.
DIRECTIVES = {
    229: """After CapabilityBoundingSet Description Documentation Environment EnvironmentFile
        ExecReload ExecStart ExecStartPre NoNewPrivileges ProtectHome=yes ProtectSystem=full Restart
        RestartPreventExitStatus RestartSec RestrictAddressFamilies RuntimeDirectory
        RuntimeDirectoryMode StartLimitInterval SupplementaryGroups SyslogIdentifier
        SystemCallArchitectures SystemCallErrorNumber TasksMax TimeoutStartSec TimeoutStopSec
        Type=notify UMask User WantedBy WatchdogSec WorkingDirectory""",
    231: "RestrictRealtime SystemCallFilter=~@privileged",
    232: "ProtectControlGroups ProtectKernelModules ProtectKernelTunables ProtectSystem=strict",
    233: "RestrictNamespaces",
    235: "LockPersonality StateDirectory StateDirectoryMode",
    239: "SystemCallFilter=@system-service",
    242: "ProtectHostname RestrictSUIDSGID",
    244: "ProtectKernelLogs",
    247: "ProtectProc",
}


@pytest.mark.parametrize(
    ("name", "version"),
    [("stitchd@.service.in", 229), ("sandbox-235.conf", 235), ("sandbox-247.conf", 247)],
)
def test_the_unit_uses_only_what_its_systemd_knows(name, version):
    """systemd would ignore anything else, and the protection would be missing."""
    known = {
        word for since, words in DIRECTIVES.items() if since <= version for word in words.split()
    }
    settings = re.findall(r"(?m)^(\w+)=(.*)", (SOURCE / "systemd" / name).read_text())
    assert settings
    for key, value in settings:
        assert known & {key, f"{key}={value}"}
        assert not (key.startswith("Exec") and value[0] in "+!:"), "these prefixes came after 229"
