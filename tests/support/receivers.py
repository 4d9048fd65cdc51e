"""A webhook and a mail server on loopback, which keep what they are sent."""

import asyncio
import json
import threading
from contextlib import contextmanager, suppress
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from aiosmtpd.controller import Controller

from tests.support.servers import free_port

SECRET = "hunter2-token"


@contextmanager
def webhook():
    """`answer` gives the status for each message; only those answered with 200 are kept."""
    hook = SimpleNamespace(received=[], answer=lambda message: 200)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if (status := hook.answer(message)) == 200:
                hook.received.append(message)
            with suppress(ConnectionError):  # the sender has stopped waiting
                self.send_response(status)
                self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        hook.url = f"json://127.0.0.1:{server.server_port}/{SECRET}"
        hook.titles = lambda: [message["title"] for message in hook.received]
        try:
            yield hook
        finally:
            server.shutdown()


@contextmanager
def mail_server(seconds_to_answer=0):
    """It refuses the address gone@example.com."""
    received = []

    class Handler:
        async def handle_RCPT(self, server, session, envelope, address, options):
            if address.startswith("gone@"):
                return "550 No such user"
            envelope.rcpt_tos.append(address)
            return "250 OK"

        async def handle_DATA(self, server, session, envelope):
            received.append(message_from_bytes(envelope.content, policy=policy.default))
            await asyncio.sleep(seconds_to_answer)
            return "250 OK"

    controller = Controller(Handler(), hostname="127.0.0.1", port=free_port(), server_hostname="localhost")
    controller.start()
    try:
        url = f"mailto://127.0.0.1:{controller.port}?from=monitor@example.com&to=on-call@example.com"
        yield SimpleNamespace(url=url, received=received)
    finally:
        controller.stop()
