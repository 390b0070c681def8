import json
import socketserver
import threading

import apprise
import pytest

from herdsight.events.notifications import NotificationSender
from tests.support.receivers import WebhookReceiver

EVENT = json.dumps(
    {
        "event_type": "cow_attention",
        "animal": {"tag": "7", "name": "<b>Daisy"},
        "reason": "She lay & lay.",
    }
)


class SmtpHandler(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 mock\r\n")
        for line in self.rfile:
            if line.lower() == b"data\r\n":
                self.wfile.write(b"354 go on\r\n")
                self.server.message = b"".join(iter(self.rfile.readline, b".\r\n"))
            self.wfile.write(b"250 ok\r\n")


@pytest.fixture(autouse=True)
def _bypass_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_ntfy_gets_the_reason_and_an_outage_is_an_error():
    with WebhookReceiver() as receiver:
        sender = NotificationSender(f"ntfy://127.0.0.1:{receiver.server_port}/barn?mode=private")
        receiver.status = 503
        with pytest.raises(ConnectionError):
            sender.send_event(EVENT)
        receiver.status = 200
        sender.send_event(EVENT)
    message = json.loads(receiver.requests[-1][1])
    assert (message["title"], message["message"]) == ("Look at 7 <b>Daisy", "She lay & lay.")


def test_telegram_gets_a_name_as_text(monkeypatch):
    with WebhookReceiver() as receiver:
        receiver.status, url = 200, "tgram://123456789:abcdefg_hijklmnop/42"
        monkeypatch.setattr(
            type(apprise.Apprise.instantiate(url)), "notify_url", f"{receiver.url}/"
        )
        NotificationSender(url).send_event(EVENT)
    assert "&lt;b&gt;Daisy" in json.loads(receiver.requests[-1][1])["text"]


def test_an_email_is_sent():
    with socketserver.TCPServer(("127.0.0.1", 0), SmtpHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        addresses = "from=barn@farm.example&to=farmer@farm.example"
        NotificationSender(f"mailto://127.0.0.1:{server.server_address[1]}?{addresses}").send_event(
            EVENT
        )
    assert b"To: farmer@farm.example" in server.message


def test_a_notification_url_is_validated_and_never_shown(client):
    added = client.post(
        "/destinations", json={"url": "ntfy://user:secret@127.0.0.1:9/topic"}
    ).json()
    assert (added["url"], added["events"]) == (
        "ntfy://***",
        ["camera_down", "camera_up", "cow_attention"],
    )
    assert client.post("/destinations", json={"url": "tgram://no-token"}).status_code == 422
