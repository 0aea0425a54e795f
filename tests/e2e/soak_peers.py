"""The unreliable cameras, receivers and viewers that the soak surrounds stitchd with."""

import contextlib
import re
import socket
import struct
import threading
import time

from harness import PATIENCE, free_port

CAMERA_SIZE = (96, 64)
STALL_SECONDS = 2.5  # long enough for stitchd to give the connection up


def cut_off(connection):
    """Closes with a reset instead of a goodbye."""
    with contextlib.suppress(OSError):
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


class Peer(threading.Thread):
    """Listens on loopback for one of stitchd's pipelines, and works with it until told to fail."""

    FAULTS = ("close", "reset", "stall")

    def __init__(self):
        super().__init__(daemon=True)
        self.port = free_port()
        self.listener = socket.create_server(("127.0.0.1", self.port))
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        self.listener.settimeout(0.1)
        self.connected = False
        self.fault = None
        self.running = True

    def step(self, connection):
        """Returns whether the connection is still good."""
        raise NotImplementedError

    def can_fail(self):
        return self.connected and not self.fault

    def serve(self, connection):
        connection.settimeout(0.1)
        with contextlib.suppress(OSError):
            while self.running and not self.fault and self.step(connection):
                self.connected = True
        self.connected = False
        if self.fault == "stall":
            time.sleep(STALL_SECONDS)
        if self.fault == "reset":
            cut_off(connection)
        connection.close()
        self.fault = None

    def run(self):
        with self.listener:
            while self.running:
                with contextlib.suppress(socket.timeout):
                    self.serve(self.listener.accept()[0])

    def stop(self):
        self.running = False
        self.join()


class Camera(Peer):
    def __init__(self, fps):
        super().__init__()
        self.fps = fps
        self.next_frame = 0

    def source(self):
        width, height = CAMERA_SIZE
        return (
            f'pipeline = "tcpclientsrc host=127.0.0.1 port={self.port} ! rawvideoparse format=uyvy'
            f' width={width} height={height} framerate={self.fps}/1";'
        )

    def step(self, connection):
        self.next_frame = max(self.next_frame + 1 / self.fps, time.monotonic())
        time.sleep(max(0, self.next_frame - time.monotonic()))
        connection.settimeout(PATIENCE)
        connection.sendall(b"\x80\xb0" * CAMERA_SIZE[0] * CAMERA_SIZE[1])
        return True


class Receiver(Peer):
    def __init__(self):
        super().__init__()
        self.connections = 0
        self.last_data = None
        self.longest_gap = 0

    def sink(self):
        return f'pipeline = "tcpclientsink host=127.0.0.1 port={self.port}";'

    def serve(self, connection):
        self.connections += 1
        super().serve(connection)

    def step(self, connection):
        try:
            data = connection.recv(1 << 16)
        except socket.timeout:  # noqa: UP041 (TimeoutError only since Python 3.10)
            return True
        now = time.monotonic()
        self.longest_gap = max(self.longest_gap, now - (self.last_data or now))
        self.last_data = now
        return bool(data)


class Viewer:
    """An RTSP client that can leave at any point of the conversation."""

    FAULTS = ("teardown", "cut off", "stop reading", "leave early", "nonsense")

    def __init__(self, port, over_udp):
        self.uri = f"rtsp://127.0.0.1:{port}/main"
        self.control = socket.create_connection(("127.0.0.1", port), PATIENCE)
        self.media = socket.socket(socket.AF_INET, socket.SOCK_DGRAM) if over_udp else None
        self.session = ""

    def ask(self, method, suffix="", header=""):
        request = f"{method} {self.uri}{suffix} RTSP/1.0\r\nCSeq: 1\r\n{self.session}{header}\r\n"
        self.control.sendall(request.encode())

    def answer(self):
        def read(count):
            data = self.control.recv(count, socket.MSG_WAITALL)
            assert data, "the RTSP server hung up"
            return data

        head = b""
        while not head.endswith(b"\r\n\r\n"):
            head += read(1)
        assert b"RTSP/1.0 200" in head, head
        for _ in range(int((re.search(rb"Content-Length: (\d+)", head) or (0, 0))[1])):
            read(1)
        return head.decode(errors="replace")

    def set_up(self):
        self.ask("DESCRIBE")
        self.answer()
        transport = "RTP/AVP/TCP;unicast;interleaved=0-1"
        if self.media:
            self.media.bind(("127.0.0.1", 0))
            port = self.media.getsockname()[1]
            self.media.settimeout(PATIENCE)
            transport = f"RTP/AVP;unicast;client_port={port}-{port + 1}"
        self.ask("SETUP", "/stream=0", f"Transport: {transport}\r\n")
        self.session = re.search(r"Session: [^;\r]+", self.answer())[0] + "\r\n"

    def play(self):
        self.ask("PLAY")
        self.answer()
        assert (self.media or self.control).recv(2048), "a viewer got no video"

    def close(self):
        cut_off(self.control)
        if self.media:
            self.media.close()
