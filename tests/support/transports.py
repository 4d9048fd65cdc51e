"""Stand-ins for the network under Apprise: its requests and mails are really built, and none leaves the process."""

import json
import smtplib
import ssl
from email import message_from_bytes, policy
from urllib.parse import parse_qsl

import requests
from apprise import URLBase


def replace_http(monkeypatch, answer):
    """`answer(request, payload)` gives the status, or raises."""

    def send(adapter, request, **_):
        body = request.body.decode(errors="replace") if isinstance(request.body, bytes) else request.body or "{}"
        response = requests.Response()
        response.status_code = answer(request, json.loads(body) if body.startswith("{") else dict(parse_qsl(body)))
        response.request, response.url = request, request.url
        is_slack_hook = "hooks.slack.com" in request.url
        response._content = (
            b"ok" if is_slack_hook else b'{"ok": true, "requestId": "1", "channel": "C1", "fired": true}'
        )
        return response

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", send)
    monkeypatch.setattr(URLBase, "throttle", lambda *_, **__: None)


def replace_smtp(monkeypatch, accepts, answer):
    """`accepts(address)` decides on a recipient. `answer(addresses, mail)` gives the code for a mail, or raises."""

    class Server(smtplib.SMTP):
        def __init__(self, *_, **__):
            super().__init__(local_hostname="localhost")
            self.last, self.addresses = "", []

        def send(self, sent):
            self.last = sent

        def getreply(self):
            if isinstance(self.last, bytes):
                return answer(self.addresses, message_from_bytes(self.last, policy=policy.default)), b""
            command, _, argument = self.last.lower().strip().partition(" ")
            if command == "mail":
                self.addresses = []
            if command == "rcpt":
                if not accepts(address := argument.removeprefix("to:").strip("<>")):
                    return 550, b"no such user"
                self.addresses.append(address)
            return 354 if command == "data" else 250, b""

    monkeypatch.setattr(smtplib, "SMTP", Server)
    # Apprise loads all certificates for each mail, which takes far longer than the rest.
    monkeypatch.setattr(ssl, "create_default_context", lambda: ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
