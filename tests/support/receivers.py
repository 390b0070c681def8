"""Event destinations on loopback: Mosquitto, and a webhook receiver."""

import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from tests.support.programs import find_program
from tests.support.waiting import find_free_port, is_listening, wait_until


class Mosquitto:
    username, password = "barn", "p#ss@word"

    def __init__(self, directory, certificate=None, acl=None):
        """With a certificate from trustme, it also listens for TLS at `tls_port`."""
        self.port, self._settings = find_free_port(), directory / "mosquitto.conf"
        self.url, password_file = f"mqtt://127.0.0.1:{self.port}", directory / "logins"
        command = [
            find_program("mosquitto_passwd"),
            "-c",
            "-b",
            password_file,
            self.username,
            self.password,
        ]
        subprocess.run(command, check=True)
        lines = [
            f"listener {self.port} 127.0.0.1",
            f"password_file {password_file}",
            "log_dest none",
        ]
        lines += ["persistence true", f"persistence_location {directory}/", "user root"]
        if acl:
            (acl_file := directory / "acl").write_text(f"user {self.username}\n{acl}\n")
            lines.append(f"acl_file {acl_file}")
        if certificate:
            certificate.private_key_and_cert_chain_pem.write_to_path(
                pem := directory / "broker.pem"
            )
            self.tls_port = find_free_port()
            lines += [f"listener {self.tls_port} 127.0.0.1", f"certfile {pem}", f"keyfile {pem}"]
        self._settings.write_text("\n".join(lines) + "\n")
        self.messages, self._client = [], Client(CallbackAPIVersion.VERSION2, "test", False)

    def __enter__(self):
        self.start()
        subscribed, client = threading.Event(), self._client
        client.username_pw_set(self.username, self.password)
        client.on_message = lambda _, __, message: self.messages.append(
            (message.topic, message.payload.decode())
        )
        client.on_subscribe = lambda *_: subscribed.set()
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", qos=1)
        client.loop_start()
        assert subscribed.wait(30)
        return self

    def __exit__(self, *_):
        self._client.loop_stop()
        self.stop()

    def start(self):
        self._process = subprocess.Popen([find_program("mosquitto"), "-c", self._settings])
        wait_until(lambda: is_listening(self.port))

    def stop(self):
        self._process.terminate()
        self._process.wait()

    @property
    def events(self):
        return [json.loads(text) for topic, text in self.messages if topic.endswith("/events")]


class WebhookReceiver(ThreadingHTTPServer):
    """Keeps each request's body and headers, and answers with `status`."""

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.status, self.headers, self.requests = 204, {}, []
        if certificate:
            certificate.configure_cert(tls := ssl.create_default_context(ssl.Purpose.CLIENT_AUTH))
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' * bool(certificate)}://127.0.0.1:{self.server_port}/hook/s3cret-path"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    @property
    def events(self):
        return [json.loads(body) for status, body, _ in self.requests if status == 204]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body, status = self.rfile.read(int(self.headers["content-length"])), self.server.status
        self.server.requests.append((status, body, dict(self.headers)))
        self.send_response(status)
        for header in {"Content-Length": "0", **self.server.headers}.items():
            self.send_header(*header)
        self.end_headers()

    def log_message(self, *_):
        pass
