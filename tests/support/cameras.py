"""Cameras on loopback: MediaMTX fed by ffmpeg for RTSP, and an HTTP server for MJPEG."""

import base64
import hashlib
import json
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

from tests.support.programs import find_program
from tests.support.waiting import find_free_port, is_listening, wait_until

_ENCODERS = {
    "h264": ["libx264", "-tune", "zerolatency"],
    "h265": ["libx265", "-tune", "zerolatency", "-x265-params", "log-level=none"],
}


def build_ffmpeg_command(*arguments):
    return [find_program("ffmpeg"), "-nostdin", "-loglevel", "error", "-y", *map(str, arguments)]


def transcode_video(source, target, codec="h264", start=0, filters="fps=10"):
    """Encode once, as a camera would, so that publishing needs no encoder."""
    encoding = ["-c:v", *_ENCODERS[codec], "-preset", "ultrafast", "-crf", 20, "-g", 5]
    output = ["-an", "-vf", filters, "-pix_fmt", "yuv420p", *encoding, target]
    subprocess.run(build_ffmpeg_command("-ss", start, "-i", source, *output), check=True)
    return target


def write_pattern_video(target, *options):
    """Four seconds of a small moving pattern, in H.264."""
    source = ["-f", "lavfi", "-i", "testsrc2=size=128x96:rate=10:duration=4"]
    encoding = ["-c:v", *_ENCODERS["h264"], "-preset", "ultrafast", "-g", 5, *options]
    subprocess.run(build_ffmpeg_command(*source, *encoding, target), check=True)
    return target


def corrupt_video(source, target):
    """With wrong bytes in every seventh frame, as over a bad cable."""
    noise = r"noise=amount=3000*eq(mod(n\,7)\,3)"
    subprocess.run(
        build_ffmpeg_command("-i", source, "-c", "copy", "-bsf:v", noise, target), check=True
    )
    return target


class RtspServer:
    """Anyone may publish. Reading a path under `private` takes the login."""

    username, password = "barn", "p#ss@w%41rd/?+ &"

    def __init__(self, directory, udp_only=False, self_signed=False):
        self.port, self._settings = find_free_port(), directory / "mediamtx.yml"
        digest = base64.b64encode(hashlib.sha256(self.password.encode()).digest()).decode()
        public_permissions = [{"action": "publish"}, {"action": "read", "path": "~^open"}]
        users = [
            {"user": "any", "permissions": public_permissions},
            {
                "user": self.username,
                "pass": f"sha256:{digest}",
                "permissions": [{"action": "read"}],
            },
        ]
        settings = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {
            "logLevel": "error",
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "authInternalUsers": users,
            "paths": {"all_others": None},
        }
        self._scheme, self._transport = "rtsps" if self_signed else "rtsp", "tcp"
        if udp_only:
            self._transport, even_port = "udp", find_free_port() // 2 * 2
            ports = {
                "rtpAddress": f"127.0.0.1:{even_port}",
                "rtcpAddress": f"127.0.0.1:{even_port + 1}",
            }
            settings |= {"rtspTransports": ["udp"], **ports}
        if self_signed:
            pem = directory / "camera.pem"
            trustme.CA().issue_cert("camera.example").private_key_and_cert_chain_pem.write_to_path(
                pem
            )
            settings |= {"rtspEncryption": "strict", "rtspsAddress": settings["rtspAddress"]}
            settings |= {"rtspServerKey": str(pem), "rtspServerCert": str(pem)}
        self._settings.write_text(json.dumps(settings))

    def __enter__(self):
        command = [find_program("mediamtx"), self._settings]
        self._process = subprocess.Popen(command, cwd=self._settings.parent)
        wait_until(lambda: is_listening(self.port))
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def get_url(self, path):
        return f"{self._scheme}://127.0.0.1:{self.port}/{path}"

    @contextmanager
    def publish_video(self, video, path, loop=True, start=0):
        source = ["-re", "-stream_loop", -1 if loop else 0, "-i", video]
        source[:0] = ["-ss", start] if start else []
        target = [
            "-c",
            "copy",
            "-f",
            "rtsp",
            "-rtsp_transport",
            self._transport,
            self.get_url(path),
        ]
        process = subprocess.Popen(build_ffmpeg_command(*source, *target))
        try:
            yield process
        finally:
            process.kill()
            process.wait()


class MjpegCamera(ThreadingHTTPServer):
    """Sends `frame` ten times a second. With none, it accepts connections and stays silent."""

    def __init__(self, frame=None, host="127.0.0.1"):
        super().__init__((host, 0), _MjpegHandler)
        self.frame, self.redirect, self.requests, self.closed = frame, None, [], False
        self.error_status = None  # if set, every GET is answered with it
        self.url = f"http://{host}:{self.server_port}/video"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.closed = True
        self.shutdown()
        self.server_close()


class _MjpegHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        camera = self.server
        camera.requests.append(self.path)
        if camera.error_status:
            self.send_error(camera.error_status)
            return
        if camera.redirect:
            self.send_response(302)
            self.send_header("Location", camera.redirect)
            self.end_headers()
            return
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=edge")
        self.end_headers()
        with suppress(OSError):
            while not camera.closed:
                if frame := camera.frame:
                    head = b"--edge\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                    self.wfile.write(head % len(frame) + frame + b"\r\n")
                time.sleep(0.1)

    def log_message(self, *_):
        pass
