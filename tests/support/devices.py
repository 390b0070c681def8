"""Mock cameras on loopback with the quirks of real firmware: HTTP, ONVIF and RTSP challenges."""

import base64
import hashlib
import re
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import parse_http_list, parse_keqv_list

import trustme

USERNAME, PASSWORD = "farm", "p#ss@word"


def create_rsa_context():
    """With a new certificate, and only RSA key exchange, as older firmware has."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    context.set_ciphers("AES128-GCM-SHA256")
    certificate = trustme.CA().issue_cert("camera.example", key_type=trustme.KeyType.RSA)
    certificate.configure_cert(context)
    return context


def verify_digest(authorization, algorithm, method, username=USERNAME, password=PASSWORD):
    scheme, _, parameters = authorization.partition(" ")
    if scheme != "Digest":
        return False

    def compute_hash(*parts):
        return hashlib.new(algorithm.replace("-", ""), ":".join(parts).encode()).hexdigest()

    fields = parse_keqv_list(parse_http_list(parameters))
    quality = (fields["nc"], fields["cnonce"], "auth") if "qop" in fields else ()
    secret, request = compute_hash(username, "cam", password), compute_hash(method, fields["uri"])
    return fields["response"] == compute_hash(secret, "n", *quality, request)


class _Device(ThreadingHTTPServer):
    def __init__(self, handler, tls=None):
        super().__init__(("127.0.0.1", 0), handler)
        self.tls = tls
        self.address, self.closed = f"127.0.0.1:{self.server_port}", False
        self.requests = self.failed_login_count = 0
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def get_request(self):
        connection, address = super().get_request()
        if self.tls:
            connection = self.tls.wrap_socket(connection, server_side=True)
        return connection, address

    def __exit__(self, *_):
        self.closed = True
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A client may hang up, or speak another protocol."""


class _Handler(BaseHTTPRequestHandler):
    def send_reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class HttpDevice(_Device):
    """Sends `body` once, or without end if it is multipart. `login` is Basic, MD5 or SHA-256."""

    def __init__(self, body, kind, login=None, tls=None):
        self.body, self.kind, self.login = body, kind, login
        self.statuses = [200]  # of the replies, in a cycle
        super().__init__(_HttpHandler, tls)
        self.url = f"{'https' if tls else 'http'}://{self.address}/video?channel=1"


class _HttpHandler(_Handler):
    def do_GET(self):
        device = self.server
        if device.login and not self._is_authenticated():
            device.failed_login_count += "Authorization" in self.headers
            digest = f'Digest realm="cam", qop="auth", nonce="n", algorithm={device.login}'
            return self.send_reply(
                401, WWW_Authenticate="Basic" if device.login == "Basic" else digest
            )
        device.requests += 1
        if (status := device.statuses[(device.requests - 1) % len(device.statuses)]) != 200:
            return self.send_reply(status)
        with suppress(OSError):
            self.send_reply(200, device.body, Content_Type=device.kind)
            while device.kind.startswith("multipart") and not device.closed:
                time.sleep(0.02)
                self.wfile.write(device.body)

    def _is_authenticated(self):
        header = self.headers.get("Authorization", "")
        if self.server.login == "Basic":
            return header == f"Basic {base64.b64encode(f'{USERNAME}:{PASSWORD}'.encode()).decode()}"
        return verify_digest(header, self.server.login, "GET")


class LockedRtspDevice(_Device):
    """Offers these digests, and answers the right login with 404."""

    def __init__(self, *algorithms):
        self.algorithms = algorithms
        super().__init__(_LockedRtspHandler)


class _LockedRtspHandler(_Handler):
    def handle(self):
        request = b""
        for line in self.rfile:
            request += line
            if line.strip():
                continue
            if not (number := re.search(rb"CSeq: (\d+)", request)):
                return
            method, header = (
                request.split()[0].decode(),
                re.search(rb"Authorization: (.*)\r", request),
            )
            is_authenticated = header and any(
                verify_digest(header[1].decode(), name, method) for name in self.server.algorithms
            )
            self.server.failed_login_count += bool(header and not is_authenticated)
            status = "404 Not Found" if is_authenticated else "401 Unauthorized"
            head = [f"RTSP/1.0 {status}", f"CSeq: {int(number[1])}"]
            for name in self.server.algorithms:
                head.append(f'WWW-Authenticate: Digest realm="cam", nonce="n", algorithm="{name}"')
            self.wfile.write("\r\n".join([*head, "", ""]).encode())
            request = b""


class OnvifDevice(_Device):
    """Has a profile for each name in `streams`. Its clock is in 2001, and it checks timestamps.

    `quirk` is `http digest`, `month zero`, `clock needs login` or `media2 only`.
    """

    def __init__(self, streams, username, password, quirk=None):
        self.quirk = quirk
        self.streams, self.username, self.password = streams, username, password
        super().__init__(_OnvifHandler)


_ENVELOPE = """<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"
 xmlns:d="http://www.onvif.org/ver10/device/wsdl" xmlns:m="http://www.onvif.org/ver10/media/wsdl"
 xmlns:t="http://www.onvif.org/ver10/schema" xmlns:e="http://www.onvif.org/ver10/error">
<s:Body>{}</s:Body></s:Envelope>"""
_CLOCK = """<d:GetSystemDateAndTimeResponse><d:SystemDateAndTime>
<t:DateTimeType>Manual</t:DateTimeType><t:DaylightSavings>false</t:DaylightSavings><t:UTCDateTime>
<t:Time><t:Hour>12</t:Hour><t:Minute>0</t:Minute><t:Second>0</t:Second></t:Time>
<t:Date><t:Year>2001</t:Year><t:Month>1</t:Month><t:Day>1</t:Day></t:Date>
</t:UTCDateTime></d:SystemDateAndTime></d:GetSystemDateAndTimeResponse>"""
_CAPABILITIES = """<d:GetCapabilitiesResponse><d:Capabilities><t:Media>
<t:XAddr>http://localhost:{}/onvif/media</t:XAddr></t:Media></d:Capabilities>
</d:GetCapabilitiesResponse>"""
_SERVICES = """<d:GetServicesResponse><d:Service>
<d:Namespace>http://www.onvif.org/ver20/media/wsdl</d:Namespace>
<d:XAddr>http://localhost/onvif/media</d:XAddr></d:Service></d:GetServicesResponse>"""
_REFUSAL = """<s:Fault><s:Code><s:Value>s:Sender</s:Value><s:Subcode>
<s:Value>e:NotAuthorized</s:Value></s:Subcode></s:Code>
<s:Reason><s:Text xml:lang="en">No</s:Text></s:Reason></s:Fault>"""


class _OnvifHandler(_Handler):
    def do_POST(self):
        device = self.server
        self._request = self.rfile.read(int(self.headers["Content-Length"])).decode()
        if "GetSystemDateAndTime" in self._request and device.quirk != "clock needs login":
            reply = _CLOCK.replace("Month>1", "Month>0") if device.quirk == "month zero" else _CLOCK
        elif self._is_authenticated():
            reply = self._build_reply()
        elif device.quirk in ("http digest", "clock needs login"):
            challenge = 'Digest realm="cam", qop="auth", nonce="n"'
            return self.send_reply(401, b"Unauthorized", WWW_Authenticate=challenge)
        else:
            device.failed_login_count += 1
            reply = _REFUSAL
        status = 400 if reply is _REFUSAL else 200
        self.send_reply(
            status, _ENVELOPE.format(reply).encode(), Content_Type="application/soap+xml"
        )

    def _is_authenticated(self):
        device = self.server
        if device.quirk == "http digest":
            header = self.headers.get("Authorization", "")
            return verify_digest(header, "MD5", "POST", device.username, device.password)
        if "UsernameToken" not in self._request:
            return False
        created, nonce = self._get_text("Created"), base64.b64decode(self._get_text("Nonce"))
        digest = hashlib.sha1(nonce + (created + device.password).encode()).digest()
        login = self._get_text("Username"), base64.b64decode(self._get_text("Password"))
        is_timely = created.startswith("2001") or device.quirk in (
            "month zero",
            "clock needs login",
        )
        return is_timely and login == (device.username, digest)

    def _build_reply(self):
        device, is_media2 = self.server, self.server.quirk == "media2 only"
        if "GetCapabilities" in self._request:
            return (
                "<d:GetCapabilitiesResponse/>"
                if is_media2
                else _CAPABILITIES.format(device.server_port)
            )
        if "GetServices" in self._request:
            return _SERVICES
        assert (self.path, "ver20/media" in self._request) == ("/onvif/media", is_media2)
        if "GetProfiles" in self._request:
            profile = '<m:Profiles token="{0}"><t:Name>{0}</t:Name></m:Profiles>'
            profiles = "".join(map(profile.format, device.streams))
            return f"<m:GetProfilesResponse>{profiles}</m:GetProfilesResponse>"
        url = device.streams[self._get_text("ProfileToken")]
        assert url, "the connection closes without a reply"
        uri = (
            f"<m:Uri>{url}</m:Uri>"
            if is_media2
            else f"<m:MediaUri><t:Uri>{url}</t:Uri></m:MediaUri>"
        )
        return f"<m:GetStreamUriResponse>{uri}</m:GetStreamUriResponse>"

    def _get_text(self, tag):
        return re.search(rf"[:<]{tag}(?: [^>]*)?>([^<]*)", self._request)[1]
