"""Which files probably hold a secret, judged by name alone."""

import re

from keepwarm import regex

# Relative to a home folder.
CREDENTIALS = (
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".password-store",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".git-credentials",
    ".vault-token",
    ".docker/config.json",
    ".cargo/credentials.toml",
    ".config/gcloud",
    ".config/gh",
    ".local/share/keyrings",
    ".cache/huggingface/token",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".bash_history",
    ".zsh_history",
)

# Other people's published code. What is named like a secret there is a certificate or a test's key.
DEPENDENCY_FOLDERS = frozenset({"node_modules", "site-packages", "dist-packages"})

_SECRET = regex.lazy(
    rf"""/(?:{"|".join(map(re.escape, CREDENTIALS))})(?:/|$)
    | /(?: \.envrc | \.env(?:\.[^/]*)? | [^/]+\.(?:env|pem|key|p12|pfx|jks|keystore|kdbx|tfstate|tfvars)
         | id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-][^/.]*)? | \.htpasswd | \.?credentials
         | \.?(?:secrets?|credentials|service[-_]account[^/]*)\.(?:json|ya?ml|toml|ini)
       )$
    | ^/proc/.*/environ$""",
    re.VERBOSE,
)
_TEMPLATES = (".example", ".sample", ".template", ".dist")


def is_secret(path: str) -> bool:
    """Whether a path, absolute or relative, is named as keys and credentials usually are."""
    name = "/" + path.lower().lstrip("/")
    return not name.endswith(_TEMPLATES) and _SECRET.search(name) is not None
