"""Reports each case to tests/support/driver, and gives every test a way to run the daemon."""

import os
import sys

import pytest
from harness import Daemon

pytest.register_assert_rewrite("browser", "console")


def pytest_runtest_logreport(report):
    if report.when != "call" and report.passed:
        return
    result = "PASS" if report.passed else "SKIP" if report.skipped else "FAIL"
    reason = f" ({report.longrepr[2].removeprefix('Skipped: ')})" if report.skipped else ""
    print(f"\ncase {result} {report.nodeid.partition('::')[2]}{reason}", file=sys.__stdout__)


@pytest.fixture(scope="session", autouse=True)
def private_state(tmp_path_factory):
    """Saving adjustments can leave a link in the user's own state directory."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture
def daemon(tmp_path):
    """daemon(config_text) starts stitchd in the test's folder; it must stop cleanly at the end."""
    started = []

    def start(config, **options):
        started.append(Daemon(tmp_path, config, **options))
        return started[-1]

    yield start
    statuses = [each.stop() for each in started if not each.ended]
    for each in started:
        print(each.log)
    assert not any(statuses), "stitchd did not stop cleanly"
