"""A real OIDC issuer on loopback: discovery, a key set, the tokens that it signs, and the authorization code flow."""

import json
import secrets
import ssl
import threading
import time
from base64 import b64encode, urlsafe_b64encode
from functools import cache
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self
from urllib.parse import parse_qsl, urlencode

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa


@cache
def private_key(key_id: str, algorithm: str) -> Any:
    if algorithm == "EdDSA":
        return ed25519.Ed25519PrivateKey.generate()
    if algorithm == "ES256":
        return ec.generate_private_key(ec.SECP256R1())
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


class Issuer:
    audience = "rolesql"
    client_id, client_secret = "console", "the-clients-secret"

    def __init__(self, algorithm: str = "RS256", tls: ssl.SSLContext | None = None) -> None:
        self.algorithm = algorithm
        self.key_ids = ["key-1"]
        """The published keys. The last one signs."""
        self.down = False
        self.fetches = 0
        self.user: dict[str, Any] | None = {}
        """The claims of whoever signs in. With None, they decline."""
        self._codes: dict[str, dict[str, str]] = {}
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                if self.path.startswith("/authorize?"):
                    self.send_response(302)
                    self.send_header("Location", issuer._authorize(dict(parse_qsl(self.path.partition("?")[2]))))
                    self.end_headers()
                    return
                issuer.fetches += self.path == "/keys"
                page = issuer.key_set() if self.path == "/keys" else issuer.discovery
                self.reply(200, page)

            def do_POST(self) -> None:
                form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
                page = issuer._redeem(form, self.headers["Authorization"])
                self.reply(400 if "error" in page else 200, page)

            def reply(self, status: int, page: Any) -> None:
                self.send_response(503 if issuer.down else status)
                self.end_headers()
                self.wfile.write(json.dumps(page).encode())

            def log_message(self, *_: Any) -> None:
                """Keeps the tests' output clean."""

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        self.discovery = {"issuer": self.url, "jwks_uri": f"{self.url}/keys"}
        self.discovery |= {"authorization_endpoint": f"{self.url}/authorize", "token_endpoint": f"{self.url}/token"}

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def key_set(self) -> dict[str, Any]:
        to_jwk = jwt.get_algorithm_by_name(self.algorithm).to_jwk
        keys = {key_id: private_key(key_id, self.algorithm).public_key() for key_id in self.key_ids}
        return {"keys": [to_jwk(key, as_dict=True) | {"kid": key_id, "use": "sig"} for key_id, key in keys.items()]}

    def rotate(self) -> None:
        """Signs with a new key from now on. The old ones stay published."""
        self.key_ids.append(f"{self.key_ids[-1]}+")

    def claims(self, expires_in: float = 600, **claims: Any) -> dict[str, Any]:
        """A claim given as None is left out."""
        usual = {"iss": self.url, "aud": self.audience, "sub": "ada", "exp": int(time.time() + expires_in)}
        return {name: value for name, value in (usual | claims).items() if value is not None}

    def token(self, **claims: Any) -> str:
        return self._sign(self.key_ids[-1], claims)

    def forged(self, **claims: Any) -> str:
        """A token that names the issuer's key and is signed with another."""
        return self._sign("forger", claims)

    def _authorize(self, asked: dict[str, str]) -> str:
        assert (asked["client_id"], asked["response_type"]) == (self.client_id, "code")
        assert (asked["code_challenge_method"], "openid" in asked["scope"].split()) == ("S256", True)
        assert "code_verifier" not in asked
        self._codes[code := secrets.token_hex(8)] = asked
        answer = {"error": "access_denied"} if self.user is None else {"code": code}
        return f"{asked['redirect_uri']}?{urlencode(answer | {'state': asked['state']})}"

    def _redeem(self, form: dict[str, str], authorization: str | None) -> dict[str, Any]:
        if authorization != f"Basic {b64encode(f'{self.client_id}:{self.client_secret}'.encode()).decode()}":
            return {"error": "invalid_client"}
        asked = self._codes.pop(form.get("code", ""), {})
        challenge = urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
        if (asked.get("code_challenge"), asked.get("redirect_uri")) != (challenge, form["redirect_uri"]):
            return {"error": "invalid_grant"}
        claims = {"aud": self.client_id, "nonce": asked["nonce"]} | (self.user or {})
        return {"token_type": "Bearer", "access_token": "opaque", "id_token": self.token(**claims)}

    def _sign(self, key_id: str, claims: dict[str, Any]) -> str:
        key = private_key(key_id, self.algorithm)
        return jwt.encode(self.claims(**claims), key, self.algorithm, headers={"kid": self.key_ids[-1]})
