"""Where saved adjustments are kept, and that every command and every start finds them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, SOURCE, Daemon, need_program, run, sim_rig, slow, stitchctl, wait_for
from PIL import Image
from scenery import groups_in
from test_calibrate import calibrate, needs_calibrator, ring, set_up

FIXTURE = SOURCE / "tests/data/version-1.adjustments.json"
RIG = sim_rig(width=160, fps=5).replace("width = 320; height = 240", "width = 120; height = 90")

# What the fixture makes of it.
ADJUSTED = (
    RIG.replace("yaw = -45", "yaw = -44.3; x = -0.05").replace(
        "fps = 5;",
        "fps = 5; distance = 4; rotate = { yaw = %(yaw)s; pitch = 1.5; roll = %(roll)s; };",
    )
    % json.loads(FIXTURE.read_text())["adjusted"]["panorama"]["rotate"]
)


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    """a/rig.conf and b/rig.conf are two rigs; the commands run in a third folder."""
    for name in ("a", "b", "elsewhere", "state"):
        (tmp_path / name).mkdir()
    for name in "ab":
        (tmp_path / name / "rig.conf").write_text(RIG)
    monkeypatch.chdir(tmp_path / "elsewhere")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "user"))
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)


def mapped(config, **options):
    return stitchctl("map", config, "cam1", input="60 40\n", **options)


def on_air(config, folder, *adjustment, env=None):
    """The pitch that a daemon started in this folder has, after any adjustment has been saved."""
    socket = "control.sock"
    with subprocess.Popen(
        [BUILD / "stitchd", config, "--socket", socket], cwd=folder, env=os.environ | (env or {})
    ) as process:
        try:
            wait_for(lambda: (folder / socket).exists(), "the socket")
            saving = (*adjustment, "--save") if adjustment else ()
            answer = stitchctl("adjust", "--socket", socket, "--json", *saving, cwd=folder).stdout
        finally:
            process.terminate()
    return json.loads(answer)["current"]["panorama"]["rotate"]["pitch"]


def test_every_command_sees_the_rig_that_is_on_air(tmp_path):
    shutil.copy(FIXTURE, tmp_path / "a/rig.adjustments.json")
    (tmp_path / "b/whole.conf").write_text(ADJUSTED)
    noise = np.random.default_rng(1).integers(0, 256, (90, 120), np.uint8)
    Image.fromarray(noise).save("in.png")

    def results(config):
        stitchctl("render", config, "-o", "out.uyvy", *["in.png"] * 4)
        stitchctl("export", config, "-fo", "out.pto", *["in.png"] * 4)
        project = [line for line in Path("out.pto").read_text().split("\n") if line[:1] != "#"]
        coverage = stitchctl("check", config).stdout.splitlines()[:-1]
        return mapped(config).stdout, Path("out.uyvy").read_bytes(), project, coverage

    saved, whole, plain = (results(f"../{name}.conf") for name in ("a/rig", "b/whole", "b/rig"))
    assert saved == whole
    assert all(one != other for one, other in zip(saved, plain, strict=True))
    adjusted_by = "the rig is adjusted by"
    assert adjusted_by in stitchctl("bench", "../a/rig.conf", "--seconds", "0.001").stderr
    doctor = subprocess.run(
        [BUILD / "stitchctl", "doctor", "../a/rig.conf"], capture_output=True, check=False
    )
    assert adjusted_by in doctor.stdout.decode()


def test_a_simulated_camera_stays_where_the_config_put_it_in_a_render(tmp_path):
    shutil.copy(FIXTURE, tmp_path / "a/rig.adjustments.json")
    (tmp_path / "b/rig.conf").write_text(ADJUSTED)
    for name in "ab":
        stitchctl("render", f"../{name}/rig.conf", "-o", f"{name}.uyvy")
    assert not np.array_equal(np.fromfile("a.uyvy", np.uint8), np.fromfile("b.uyvy", np.uint8))


def test_they_are_kept_beside_the_config_and_move_with_it(tmp_path):
    on_air("../a/rig.conf", tmp_path / "elsewhere", "--pitch=7")
    assert on_air("../b/rig.conf", tmp_path / "a") == 0
    (tmp_path / "a").rename(tmp_path / "moved")
    (tmp_path / "link.conf").symlink_to("moved/rig.conf")
    assert on_air(tmp_path / "link.conf", tmp_path / "b") == 7


def test_two_configs_of_one_name_can_share_a_state_directory(tmp_path):
    env = {"STATE_DIRECTORY": str(tmp_path / "state")}
    on_air("a/rig.conf", tmp_path, "--pitch=7", env=env)
    assert (tmp_path / "state/rig.adjustments.json").exists()
    assert on_air("b/rig.conf", tmp_path, env=env) == 0
    on_air("b/rig.conf", tmp_path, "--pitch=9", env=env)
    assert on_air("a/rig.conf", tmp_path, env=env) == 7
    assert on_air("b/rig.conf", tmp_path) == 9  # without being told of the directory
    assert on_air("b/rig.conf", tmp_path, env={"STATE_DIRECTORY": "elsewhere"}) == 0
    assert not list(tmp_path.glob("[ab]/*.json"))


def test_a_file_in_the_working_directory_is_found_and_then_from_anywhere(tmp_path):
    shutil.copy(FIXTURE, "rig.adjustments.json")
    assert "adjusted by" in mapped("../a/rig.conf").stderr
    assert on_air("../a/rig.conf", tmp_path / "elsewhere") == 1.5
    assert "adjusted by" in mapped("a/rig.conf", cwd=tmp_path).stderr
    assert on_air("a/rig.conf", tmp_path, "--pitch=3") == 3
    assert on_air("../a/rig.conf", tmp_path / "elsewhere") == 3
    assert mapped("../b/rig.conf").stderr == ""


def test_a_file_that_is_not_used_is_named(tmp_path):
    shutil.copy(FIXTURE, "rig.adjustments.json")
    (tmp_path / "a/rig.adjustments.json").write_text("{")
    warnings = mapped("../a/rig.conf").stderr
    assert "a/rig.adjustments.json: it is damaged" in warnings
    assert f"left out the saved adjustments in {tmp_path}/elsewhere/rig.adjustments" in warnings


def test_a_config_that_holds_them_already_is_not_adjusted_twice(tmp_path):
    shutil.copy(FIXTURE, tmp_path / "a/rig.adjustments.json")
    before = mapped("../a/rig.conf").stdout
    (tmp_path / "a/rig.conf").write_text(ADJUSTED)
    after = mapped("../a/rig.conf")
    assert (after.stdout, after.stderr) == (before, "")


def unshared(script, *arguments):
    """Runs a script as a root whose mounts are its own."""
    command = (need_program("unshare"), "--map-root-user", "--mount")
    if subprocess.run([*command, "true"], capture_output=True, check=False).returncode:
        pytest.skip("this user may not make a mount namespace")
    return run(*command, "bash", "-ec", script, "bash", *arguments)


def test_those_of_a_config_in_a_read_only_folder_are_kept_for_the_user(tmp_path):
    unshared(
        """mount --bind ../a ../a; mount -o remount,bind,ro ../a
        "$1/stitchd" ../a/rig.conf --socket s & trap 'kill $!; wait' EXIT
        for _ in $(seq 800); do [ -S s ] || sleep 0.05; done
        "$1/stitchctl" adjust --socket s --pitch 7 --save""",
        BUILD,
    )
    assert len(list(tmp_path.glob("user/stitchd/rig-*.adjustments.json"))) == 1
    assert on_air("a/rig.conf", tmp_path) == 7
    assert mapped("../b/rig.conf").stderr == ""


def units_configs():
    unit = (BUILD / "systemd/stitchd@.service").read_text()
    return next(word for word in unit.split() if word.endswith("/%i.conf")).rpartition("/")[0]


@pytest.mark.parametrize(
    ("mode", "stored"), [("644", "644"), pytest.param("640", "640", marks=slow)]
)
def test_the_units_drawn_masks_are_open_to_whoever_may_read_its_config(mode, stored):
    """Without its capabilities, root stands for another user: it may only search mode 111."""
    result = unshared(
        """mount -t tmpfs none "$(dirname "$2")" || mount -t tmpfs none "$(dirname "${2%/*}")"
        mount -t tmpfs none /var/lib
        state=/var/lib/stitchd/porch
        mkdir -p "$2" $state
        install -m "$3" ../a/rig.conf "$2/porch.conf"
        check() {
            setpriv --bounding-set=-all --inh-caps=-all "$1/stitchctl" check "$2/porch.conf"
        }
        chmod 111 $state
        check "$@" >/dev/null && echo "works without masks"
        umask 027
        STATE_DIRECTORY=$state "$1/stitchd" "$2/porch.conf" --socket s & trap 'kill $!; wait' EXIT
        for _ in $(seq 800); do [ -S s ] || sleep 0.05; done
        "$4" -Bc "$5"
        stat -c %a $state/porch.stored.json
        check "$@" | grep -o '^privacy *door'
        chmod 0 $state
        check "$@" 2>&1 >/dev/null | grep -o 'cannot read the drawn privacy masks.*'""",
        *(BUILD, units_configs(), mode, sys.executable),
        f"import sys; sys.path.insert(0, {str(SOURCE / 'tests/e2e')!r}); import harness;"
        "harness.exchange(harness.UnixConnection('s'), '/api/v1/privacy/door', 'PUT',"
        """ '{"polygon": [[0, 0], [9, 0], [9, 9]]}')""",
    )
    assert result.stdout.splitlines() == [
        "works without masks",
        stored,
        "privacy   door",
        "cannot read the drawn privacy masks: /var/lib/stitchd/porch/porch.stored.json: cannot tell"
        " whether it is there: Permission denied; its folders need `chmod o+x`",
    ]


def test_the_units_file_is_found_from_its_config_or_is_said_to_be_closed(tmp_path):
    result = unshared(
        """mount -t tmpfs none "$(dirname "$2")" || mount -t tmpfs none "$(dirname "${2%/*}")"
        mount -t tmpfs none /var/lib
        mkdir -p "$2" /var/lib/stitchd/porch
        ln -s "$PWD/../a/rig.conf" "$2/porch.conf"
        cp "$3" /var/lib/stitchd/porch/porch.adjustments.json
        for config in "$2/porch.conf" ../a/rig.conf ../b/rig.conf; do
            "$1/stitchctl" map "$config" 0 </dev/null 2>&1
        done
        chmod 0 /var/lib/stitchd/porch/porch.adjustments.json
        chmod 111 /var/lib/stitchd /var/lib/stitchd/porch
        setpriv --bounding-set=-all --inh-caps=-all \
            "$1/stitchctl" map "$2/porch.conf" 0 </dev/null 2>&1""",
        *(BUILD, units_configs(), FIXTURE),
    )
    file = "/var/lib/stitchd/porch/porch.adjustments.json"
    assert result.stdout.splitlines() == [
        *[f"stitchctl: the rig is adjusted by {file}"] * 2,
        f"stitchctl: warning: left out the saved adjustments: {file}: Permission denied",
    ]


@needs_calibrator
@pytest.mark.parametrize(
    ("options", "pitch"), [((), 5), pytest.param(("--level=rig",), 0, marks=slow)]
)
def test_calibrate_carries_a_saved_levelling_over_once(tmp_path, options, pitch):
    set_up(tmp_path, ring("fisheye", 180, (0, 120, 240)), 180)
    stitchd = Daemon(tmp_path, (tmp_path / "in.conf").read_text(), name="in")
    stitchctl("adjust", "--socket", stitchd.socket, "--yaw=30", "--pitch=5", "--save")
    assert stitchd.stop() == 0

    config, said = calibrate(tmp_path, "--instants=1", "--fix-lenses", "--fix-gains", *options)
    assert groups_in(config, "rotate") == [{"yaw": 30, "pitch": pitch, "roll": 0}]
    assert ("Levelled" in said) == (pitch == 0)
