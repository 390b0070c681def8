"""A proxy on loopback that itself answers for every HTTPS site, and forwards nothing."""

import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

from tests.support.service import build_offline_environment


class MockSites(ThreadingHTTPServer):
    """`pages` has a reply for each ending of a path. `variables` send a process here."""

    def __init__(self, directory, pages):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.pages, self.requested_paths, self.authority = pages, [], trustme.CA()
        self.authority.cert_pem.write_to_path(ca_file := directory / "authority.pem")
        self.variables = build_offline_environment(self.server_port) | {
            "SSL_CERT_FILE": str(ca_file)
        }
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.server.authority.issue_cert(self.path.rpartition(":")[0]).configure_cert(tls)
        with tls.wrap_socket(self.connection, server_side=True) as tunnel:
            _Handler(tunnel, self.client_address, self.server)

    def do_GET(self):
        self.server.requested_paths.append(self.path)
        pages = self.server.pages
        body = next((pages[suffix] for suffix in pages if self.path.endswith(suffix)), b"")
        self.send_response(200 if body else 404)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass
