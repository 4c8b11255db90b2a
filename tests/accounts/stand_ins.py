"""Loopback stand-ins for OpenAI's sign-in, and for the hosts that stand before a model."""

import base64
import json
import threading
import time
from functools import cache
from hashlib import sha256
from urllib.parse import parse_qsl, urlencode, urlsplit

import httpx2
import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from msgspec.structs import replace

from keepwarm.bench.loopback import Loopback, Response
from keepwarm.tools.question import Answer

CLIENT_ID = "oaiapp_issued"
SCOPES = "openid profile email offline_access resource.invoke chatgpt.tokens.use.direct"
RESOURCE = "https://api.openai.com/v1"
NOT_ON_A_PLAN = {"max_output_tokens", "temperature", "metadata", "user", "truncation", "prompt_cache_options"}


def as_json(value, status=200):
    return Response(status, "application/json", json.dumps(value))


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def visit(url):
    """As a browser would. Gives the last response."""
    assert urlsplit(url).hostname == "127.0.0.1"
    return httpx2.get(url, follow_redirects=True, trust_env=False)


def redirect_of(url):
    """Where a browser would be sent next."""
    assert urlsplit(url).hostname == "127.0.0.1"
    return httpx2.get(url, trust_env=False).headers["location"]


def pasting(change=lambda address: address):
    """A user on another machine, who pastes the address that the browser ends at."""

    async def ask(question):
        if question.field:
            return Answer(True, feedback=change(redirect_of(question.link)))
        return question.options[0].answer

    return ask


@cache
def signing_key(name):
    return rsa.generate_private_key(65537, 2048)


class OpenAI:
    """The sign-in as it is documented, with tokens that work once, and a plan's limits before the scripted server."""

    def __init__(self, server):
        self.server = server
        self.authorizations, self.grants, self.revoked, self.bodies = [], [], [], []
        self.serial = 0
        self.valid = set()  # access tokens
        self.refresh_token = None
        self.expires_in = 3600
        self.answer = {}  # laid over the callback's parameters
        self.claims = {}  # over the identity token's
        self.grant = {}  # over the token endpoint's answer
        self.signer = "published"
        self.token_failure = None
        self.before_refresh = lambda: None
        self._lock = threading.Lock()
        self.loopback = Loopback(self.respond, 0)
        self.url = self.loopback.url

    @property
    def refreshes(self):
        return [form for form in self.grants if form["grant_type"] == "refresh_token"]

    def respond(self, request):
        form = dict(parse_qsl(request.body.decode())) if "oauth" in request.path else {}
        match urlsplit(request.path).path:
            case "/api/accounts/authorize":
                return self._authorize(query_of(request.path))
            case "/api/accounts/oauth/token":
                return self._token(form)
            case "/api/accounts/oauth/revoke":
                self.revoked.append(form)
                return self.token_failure or Response(200, "text/plain", "")
            case "/.well-known/jwks.json":
                key = jwt.algorithms.RSAAlgorithm.to_jwk(signing_key("published").public_key(), as_dict=True)
                return as_json({"keys": [key | {"kid": "one", "alg": "RS256", "use": "sig"}]})
        return self._respond_on_plan(request)

    def _authorize(self, query):
        self.authorizations.append(query)
        answer = {"code": "the-code", "state": query["state"]}
        if query["client_id"] == "dynamic_agent_client":
            answer["client_id"] = CLIENT_ID
        answer = {name: value for name, value in (answer | self.answer).items() if value is not None}
        return Response(302, "text/plain", "", {"location": f"{query['redirect_uri']}?{urlencode(answer)}"})

    def _token(self, form):
        self.grants.append(form)
        if self.token_failure:
            return self.token_failure
        if (form["client_id"], form["resource"]) != (CLIENT_ID, RESOURCE):
            return as_json({"error": "invalid_client"}, 400)
        if form["grant_type"] == "refresh_token":
            self.before_refresh()
            with self._lock:
                if form["refresh_token"] != self.refresh_token:
                    return as_json({"error": {"code": "refresh_token_reused", "message": form["refresh_token"]}}, 401)
                return as_json(self._issue())
        asked = self.authorizations[-1]
        challenge = base64.urlsafe_b64encode(sha256(form["code_verifier"].encode()).digest()).rstrip(b"=").decode()
        if (challenge, form["redirect_uri"], form["code"]) != (
            asked["code_challenge"],
            asked["redirect_uri"],
            "the-code",
        ):
            return as_json({"error": "invalid_grant"}, 400)
        return as_json(self._issue() | {"id_token": self._identity(asked["nonce"])} | self.grant)

    def _issue(self):
        self.serial += 1
        access_token, self.refresh_token = f"plan-access-token-{self.serial}-x", f"plan-refresh-token-{self.serial}-x"
        self.valid.add(access_token)
        tokens = {"access_token": access_token, "refresh_token": self.refresh_token}
        return tokens | {"expires_in": self.expires_in, "scope": SCOPES}

    def _identity(self, nonce):
        claims = {"iss": self.url, "aud": CLIENT_ID, "sub": "1", "email": "me@example.com", "nonce": nonce}
        claims |= {"exp": time.time() + 600} | self.claims
        if self.signer == "nobody":
            return jwt.encode(claims, None, "none", {"kid": "one"})
        return jwt.encode(claims, signing_key(self.signer), "RS256", {"kid": "one"})

    def _respond_on_plan(self, request):
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        if token not in self.valid:
            return as_json({"error": {"code": "subscription_sharing_invalid_user", "message": f"No {token}"}}, 401)
        body = json.loads(request.body)
        self.bodies.append(body)
        calls = [item for item in body["input"] if item.get("type") == "function_call"]
        is_allowed = (
            (body["store"], body.get("stream")) == (False, True)
            and NOT_ON_A_PLAN.isdisjoint(body)
            and all(tool["type"] != "function" for tool in body["tools"])
            and all(item.get("role") != "system" for item in body["input"])
            and all(call.get("namespace") == body["tools"][0]["name"] for call in calls)
        )
        if not is_allowed:
            return as_json({"error": {"code": "subscription_sharing_unsupported_capability", "message": "No"}}, 400)
        response = self.server.respond(request)
        if response.status != 200:
            return response
        in_namespace = f'"type": "function_call", "namespace": "{body["tools"][0]["name"]}"'
        events = [event.replace('"type": "function_call"', in_namespace) for event in response.body]
        return Response(200, "", events)


class Cloud:
    """Keeps each request as it came, turns away the tokens in `expired`, and hands the rest to the scripted server."""

    def __init__(self, server):
        self.server = server
        self.requests = []
        self.expired = set()
        self.tokens_issued = 0
        self.expires_in = 3600
        self.loopback = Loopback(self.respond, 0)
        self.url = self.loopback.url

    def respond(self, request):
        if request.path == "/token":  # Google's
            self.tokens_issued += 1
            return as_json({"access_token": f"google-access-token-{self.tokens_issued}", "expires_in": self.expires_in})
        self.requests.append(request)
        if any(token in request.headers.get("authorization", "") for token in self.expired):
            return as_json({"error": {"message": "The token has expired"}}, 401)
        if "/publishers/anthropic/models/" in request.path:
            body = json.loads(request.body)
            del body["anthropic_version"]
            model = request.path.rpartition("/")[2].partition(":")[0]
            request = replace(request, path="/v1/messages", body=json.dumps({"model": model} | body).encode())
        return self.server.respond(request)
