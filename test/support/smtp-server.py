"""Runs Debian's aiosmtpd on a loopback port, and prints each mail as a line of JSON, decoded by Python's own parser.

Arguments: PORT MODE CERT KEY, where MODE is starttls, tls or plain. The login is mq with the password smtp-password.
"""
import email
import email.policy
import json
import signal
import ssl
import sys

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

port, mode, cert, key = sys.argv[1:]
context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
context.load_cert_chain(cert, key)


def authenticate(server, session, envelope, mechanism, data):
    print(json.dumps({"login": data.login.decode()}), flush=True)
    return AuthResult(success=(data.login, data.password) == (b"mq", b"smtp-password"), handled=False)


class Handler:
    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("nobody@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        mail = {
            "to": envelope.rcpt_tos,
            "encrypted": server.transport.get_extra_info("ssl_object") is not None,
            "headers": {name.lower(): str(value) for name, value in message.items()},
            "text": message.get_content().replace("\r\n", "\n"),
        }
        print(json.dumps(mail), flush=True)
        return "250 Queued"


options = {
    "starttls": {"tls_context": context, "require_starttls": True},
    "tls": {"ssl_context": context, "auth_require_tls": False},
    "plain": {"auth_require_tls": False},
}[mode]
Controller(Handler(), "127.0.0.1", int(port), authenticator=authenticate, auth_required=True, **options).start()
print(json.dumps({"ready": True}), flush=True)
signal.pause()
