"""The clouds: requests beside those of the vendors' SDKs, and the clouds' real credential libraries."""

import json
import subprocess
import sys
from datetime import datetime

import anthropic
import httpx2
import openai
import pytest
from accounts.stand_ins import signing_key
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from harness import KEY, breaks, inside
from keepwarm.agent import login
from keepwarm.bench.server import Call, Fail
from keepwarm.config.load import load
from keepwarm.errors import ConfigError
from keepwarm.providers.clouds import base
from keepwarm.providers.endpoint import NoProvider, resolve
from keepwarm.providers.prices import listed, price_of
from keepwarm.providers.profile import profile

ROOTS = {"bedrock": "/anthropic", "vertex": "/v1", "foundry": "/anthropic", "azure": "/openai/v1"}
WHERE = {"AWS_REGION": "us-west-2", "CLOUD_ML_REGION": "us-east5", "ANTHROPIC_VERTEX_PROJECT_ID": "my-project"}
AWS = {
    "AWS_ACCESS_KEY_ID": "AKIAEXAMPLE000000001",
    "AWS_SECRET_ACCESS_KEY": "dummy-aws-secret-000000001",
    "AWS_SESSION_TOKEN": "dummy-aws-session-000000001",
}
TOKEN = "dummy-entra-token-0123456789"
# Each client names itself and its own conveniences. Every other header must be the same.
OWN_HEADERS = ("user-agent", "accept", "content-length", "x-stainless-", "x-cache-")


def use(project, cloud, provider, key=KEY, model=None):
    project.set(provider=provider, model=model, base_url=cloud.url + ROOTS[provider], api_key=key)
    project.env |= WHERE


def endpoint(project, **variables):
    """With these variables, and none that names a provider. It sends nothing."""
    project.set(provider=None, model=None, base_url=None, api_key=None)
    env = project.env | variables
    return resolve(load(project.root, env).settings(), env)


def shared_headers(request):
    return {name: value for name, value in request.headers.items() if not name.startswith(OWN_HEADERS)}


def sdk_for(provider, url, token):
    """The vendor's own call, aimed at `url`."""
    common = {"base_url": url, "max_retries": 0, "timeout": 60, "http_client": httpx2.Client(trust_env=False)}
    if provider == "bedrock":
        return anthropic.AnthropicBedrockMantle(api_key=KEY, **common).messages
    if provider == "vertex":
        return anthropic.AnthropicVertex(
            region="us-east5", project_id="my-project", access_token=KEY, **common
        ).messages
    credentials = {"azure_ad_token_provider": lambda: token} if token else {"api_key": KEY}
    if provider == "foundry":
        return anthropic.AnthropicFoundry(**credentials, **common).messages
    return openai.AzureOpenAI(api_version="v1", **credentials, **common).responses


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    ("provider", "model", "token_variable"),
    [
        ("bedrock", "anthropic.claude-opus-5", None),
        ("vertex", "claude-sonnet-4-5@20250929", None),
        ("foundry", "claude-sonnet-5-5", None),
        ("foundry", "claude-sonnet-5-5", "ANTHROPIC_FOUNDRY_AUTH_TOKEN"),
        ("azure", "gpt-6.2-sol", None),
        ("azure", "gpt-6.2-sol", "AZURE_OPENAI_AD_TOKEN"),
    ],
)
async def test_a_request_equals_the_sdks(project, server, cloud, provider, model, token_variable, stream):
    # The SDK is given what the model's maker would be sent, and makes of that what the cloud needs.
    maker = profile(provider, model, {})
    project.use(maker.like, maker.makers_name(model))
    project.set(network_stream=stream, cache_ttl="5m")
    await project.agent().turn("Grüße, 世界")
    arguments = server.exchanges[0].body | {"model": model}

    use(project, cloud, provider, None if token_variable else KEY, model)
    project.env |= {token_variable: TOKEN} if token_variable else {}
    assert (await project.agent().turn("Grüße, 世界")).cost_usd > 0
    reply = sdk_for(provider, cloud.url + ROOTS[provider], token_variable and TOKEN).create(**arguments)
    if stream:
        list(reply)
    ours, theirs = cloud.requests
    assert ours.path == theirs.path.removesuffix("?api-version=v1")  # the client insists on it; the v1 API does not
    assert shared_headers(ours) == shared_headers(theirs)
    assert json.loads(ours.body) == json.loads(theirs.body)
    assert b"cache_control" in ours.body or b"prompt_cache_breakpoint" in ours.body


@pytest.mark.parametrize("region", ["global", "us", "eu", "europe-west1"])
def test_vertex_hosts_are_the_sdks(project, region):
    ours = endpoint(project, CLAUDE_CODE_USE_VERTEX="1", CLOUD_ML_REGION=region)
    assert f"{ours.url}/" == anthropic.AnthropicVertex(region=region, project_id="p", access_token=KEY).base_url


def test_the_other_hosts_are_the_sdks(project):
    bedrock = anthropic.AnthropicBedrockMantle(api_key=KEY, aws_region="eu-west-1")
    assert (
        endpoint(project, AWS_BEARER_TOKEN_BEDROCK=KEY, AWS_REGION="eu-west-1").url == f"{bedrock.base_url}v1/messages"
    )
    foundry = anthropic.AnthropicFoundry(api_key=KEY, resource="mine")
    ours = endpoint(project, ANTHROPIC_FOUNDRY_API_KEY=KEY, ANTHROPIC_FOUNDRY_RESOURCE="mine")
    assert ours.url == f"{foundry.base_url}v1/messages"
    for ending in ("", "/", "/openai", "/openai/v1/"):
        ours = endpoint(
            project, AZURE_OPENAI_API_KEY=KEY, AZURE_OPENAI_ENDPOINT=f"https://mine.openai.azure.com{ending}"
        )
        assert ours.url == "https://mine.openai.azure.com/openai/v1/responses"


async def test_the_signature_is_botocores_for_the_request_as_it_arrived(project, server, cloud, monkeypatch):
    use(project, cloud, "bedrock", key=None)
    project.env |= AWS
    server.will(Call("shell", {"command": "env"}))
    assert (await project.agent().turn("Grüße")).status == "done"
    for arrived in cloud.requests:
        names = arrived.headers["authorization"].partition("SignedHeaders=")[2].partition(",")[0].split(";")
        assert {"host", "x-amz-date", "x-amz-security-token", "anthropic-version"} <= set(names)
        signed_at = datetime.strptime(arrived.headers["x-amz-date"], "%Y%m%dT%H%M%SZ")
        monkeypatch.setattr("botocore.auth.get_current_datetime", lambda signed_at=signed_at: signed_at)
        again = AWSRequest(
            "POST", cloud.url + arrived.path, {name: arrived.headers[name] for name in names}, arrived.body
        )
        SigV4Auth(Credentials(*AWS.values()), "bedrock-mantle", "us-west-2").add_auth(again)
        assert arrived.headers["authorization"] == again.headers["Authorization"]
    shown = cloud.requests[-1].body
    assert b"AWS_REGION=" in shown and not any(name.encode() in shown for name in AWS)


async def test_aws_variables_stay_with_commands_under_another_provider(project, server):
    project.env |= AWS
    server.will(Call("shell", {"command": "env"}))
    await project.agent().turn("go")
    assert AWS["AWS_SECRET_ACCESS_KEY"].encode() in server.exchanges[-1].raw


def aws_profile(project, monkeypatch):
    """A profile whose program gives other credentials at each call."""
    counter = project.home / "count"
    program = project.write(
        "../aws-credentials",
        f"#!/bin/sh\necho >> {counter}; n=$(wc -l < {counter})\n"
        """printf '{"Version": 1, "AccessKeyId": "aws-id-%s", "SecretAccessKey": "aws-secret-token-%s"}' $n $n\n""",
    )
    program.chmod(0o755)
    project.write("../home/.aws/config", f"[profile work]\nregion = eu-north-1\ncredential_process = {program}\n")
    del project.env["AWS_REGION"]
    project.env["AWS_PROFILE"] = "work"
    return "aws-id-1/", "aws-secret-token-2"


def google_service_account(project, monkeypatch):
    key = signing_key("google").private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
    account = {"type": "service_account", "client_email": "me@example.com", "private_key": key, "project_id": "its-own"}
    account["token_uri"] = project.env["KEEPWARM_BASE_URL"].removesuffix("/v1") + "/token"
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(project.write("../google.json", json.dumps(account))))
    del project.env["ANTHROPIC_VERTEX_PROJECT_ID"]
    return "google-access-token-1", "google-access-token-2"


def azure_command(project, monkeypatch):
    """A stand-in for `az`, which is then the only source that azure-identity may use."""
    counter = project.home / "az-calls"
    program = project.write(
        "../bin/az",
        f"""#!/bin/sh\necho "$@" >> {counter}\nprintf '{{"accessToken": "entra-access-token-%s", """
        f""""expires_on": 4000000000}}' $(wc -l < {counter})\n""",
    )
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{program.parent}:{project.env['PATH']}")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "AzureCliCredential")
    return "entra-access-token-1", "entra-access-token-2"


@pytest.mark.parametrize(
    ("provider", "source", "evidence"),
    [
        ("bedrock", aws_profile, "/eu-north-1/bedrock-mantle/"),
        ("vertex", google_service_account, "/projects/its-own/"),
        ("foundry", azure_command, "https://ai.azure.com"),
        ("azure", azure_command, "https://cognitiveservices.azure.com"),
    ],
)
async def test_a_session_keeps_its_prefix_across_a_refresh(
    project, server, cloud, monkeypatch, provider, source, evidence
):
    use(project, cloud, provider, key=None)
    first, second = source(project, monkeypatch)
    agent = project.agent()
    server.will(Call("search", {}))
    assert (await agent.turn("go")).error is None
    cloud.expired.add(first)
    project.write("found.txt", second)
    server.will(Call("read", {"path": "found.txt"}))
    assert (await agent.turn("again")).error is None

    assert [first in request.headers["authorization"] for request in cloud.requests] == [True] * 3 + [False] * 2
    assert breaks(server) == [] and server.exchanges[2].usage.read > 0
    assert b"[key withheld]" in server.exchanges[-1].raw and second not in project.logs[0].read_text()
    asked_of_az = "".join(path.read_text() for path in project.home.glob("az-calls"))
    assert evidence in cloud.requests[-1].path + cloud.requests[-1].headers["authorization"] + asked_of_az


async def test_a_token_near_its_end_is_replaced_before_it_is_refused(project, server, cloud, monkeypatch):
    use(project, cloud, "vertex", key=None)
    google_service_account(project, monkeypatch)
    cloud.expires_in = 30
    server.will(Call("search", {}))
    await project.agent().turn("go")
    assert [request.headers["authorization"][-1] for request in cloud.requests] == ["1", "2"]


@pytest.mark.parametrize(
    ("provider", "command"),
    [("bedrock", "aws sso login"), ("vertex", "gcloud auth application-default login"), ("azure", "az login")],
)
async def test_missing_credentials_name_the_clouds_own_command(project, cloud, provider, command):
    use(project, cloud, provider, key=None)
    error = (await project.agent().turn("go")).error
    assert f"no credentials for {provider}: " in error and f"Run `{command}`" in error
    assert cloud.requests == []


@pytest.mark.parametrize(
    ("provider", "source", "remedy"),
    [
        ("bedrock", aws_profile, "aws sso login"),
        ("bedrock", lambda project, _: project.env.update(AWS), "AWS key variables"),
        ("vertex", google_service_account, "gcloud auth application-default login"),
        ("foundry", azure_command, "az login"),
        ("azure", lambda project, _: project.env.update(AZURE_OPENAI_AD_TOKEN=TOKEN), "AZURE_OPENAI_AD_TOKEN"),
    ],
)
async def test_a_refusal_names_what_mends_the_credentials_in_use(
    project, server, cloud, monkeypatch, provider, source, remedy
):
    use(project, cloud, provider, key=None)
    source(project, monkeypatch)
    server.script = lambda exchange: Fail(401, "Expired")
    error = (await project.agent().turn("go")).error
    assert remedy in error and "API key" not in error


async def test_a_missing_deployment_is_explained(project, server, cloud):
    use(project, cloud, "azure")
    server.will(Fail(404, body=json.dumps({"error": {"code": "DeploymentNotFound", "message": "Not found"}})))
    assert "your deployment" in (await project.agent().turn("go")).error


@pytest.mark.parametrize("provider", ["azure", "gateway"])
def test_a_key_is_not_stored_where_it_could_never_be_used(project, provider):
    project.set(provider=None, model=None, base_url=None, api_key=None)
    account = login.account_at(provider, load(project.root, project.env).settings(), project.env)
    with pytest.raises(ConfigError, match="has none yet"):
        login.store_key(account, KEY)
    assert account.store.providers() == []


@pytest.mark.parametrize(
    ("provider", "extra"), [("bedrock", "bedrock"), ("vertex", "vertex"), ("foundry", "azure"), ("azure", "azure")]
)
def test_a_missing_extra_is_named(project, cloud, monkeypatch, provider, extra):
    monkeypatch.setattr(base, "find_spec", lambda module: None)
    use(project, cloud, provider, key=None)
    with pytest.raises(NoProvider, match=rf"pip install '\.\[{extra}\]'"):
        project.agent()


def test_a_key_needs_no_library(project, cloud):
    program = (
        "import sys; from keepwarm.cli.main import main\n"
        "for provider, url in zip(sys.argv[1::2], sys.argv[2::2]):\n"
        "    import os; os.environ.update(KEEPWARM_PROVIDER=provider, KEEPWARM_BASE_URL=url); main(['-p', 'go'])\n"
        "print({name.partition('.')[0] for name in sys.modules} & {'botocore', 'google', 'azure', 'jwt'})"
    )
    use(project, cloud, "bedrock")
    arguments = [word for provider, root in ROOTS.items() for word in (provider, cloud.url + root)]
    command = [sys.executable, "-c", program, *arguments]
    ran = subprocess.run(command, cwd=project.root, env=project.env, input="", capture_output=True, text=True)
    assert ran.stdout == "Done.\n" * 4 + "set()\n", ran.stderr


@pytest.mark.parametrize(
    ("variables", "told"),
    [
        ({"CLAUDE_CODE_USE_BEDROCK": "1"}, "needs a region. Run `export AWS_REGION="),
        ({"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_PROFILE": "absent"}, "absent.*`aws configure`"),
        ({"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_REGION": "example.com/"}, "cannot be an AWS region"),
        ({"CLAUDE_CODE_USE_VERTEX": "1"}, "needs a region. Run `export CLOUD_ML_REGION="),
        ({"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "example.com#"}, "cannot be a Google Cloud region"),
        (
            {"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": "us", "KEEPWARM_API_KEY": KEY},
            "needs a Google Cloud project",
        ),
        ({"CLAUDE_CODE_USE_FOUNDRY": "1"}, "needs a resource. Run `export ANTHROPIC_FOUNDRY_RESOURCE="),
        ({"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_RESOURCE": "a.b/"}, "cannot be the name"),
        ({"AZURE_OPENAI_API_KEY": KEY}, "needs an address. Run `export AZURE_OPENAI_ENDPOINT="),
        ({"AZURE_OPENAI_ENDPOINT": "mine.openai.azure.com"}, "needs an address such as"),
    ],
)
def test_what_is_missing_is_named_with_its_remedy(project, cloud, variables, told):
    with pytest.raises(ConfigError, match=told):
        endpoint(project, **variables)


@pytest.mark.parametrize(
    ("variables", "provider"),
    [
        ({"CLAUDE_CODE_USE_BEDROCK": "1"}, "bedrock"),
        ({"CLAUDE_CODE_USE_MANTLE": "true"}, "bedrock"),
        ({"AWS_BEARER_TOKEN_BEDROCK": KEY}, "bedrock"),
        ({"AWS_BEARER_TOKEN_BEDROCK": KEY, "CLAUDE_CODE_USE_VERTEX": "1"}, "vertex"),
        ({"CLAUDE_CODE_USE_BEDROCK": "0", "CLAUDE_CODE_USE_FOUNDRY": "1"}, "foundry"),
        ({"ANTHROPIC_FOUNDRY_AUTH_TOKEN": KEY}, "foundry"),
        ({"AZURE_OPENAI_API_KEY": KEY, "AZURE_OPENAI_ENDPOINT": "https://mine.openai.azure.com"}, "azure"),
        ({"CLAUDE_CODE_USE_BEDROCK": "1", "DEEPSEEK_API_KEY": KEY}, "deepseek"),
        ({"CLAUDE_CODE_USE_BEDROCK": "0", "AWS_BEARER_TOKEN_BEDROCK": KEY}, None),
        (AWS, None),
    ],
)
def test_variables_select_a_cloud_where_nothing_else_selects_a_provider(project, variables, provider):
    variables = WHERE | {"ANTHROPIC_FOUNDRY_RESOURCE": "mine"} | variables
    if provider:
        assert endpoint(project, **variables).setup.provider == provider
    else:
        with pytest.raises(NoProvider, match="No provider is set"):
            endpoint(project, **variables)


@pytest.mark.parametrize(
    "model", ["anthropic.claude-sonnet-5-5", "anthropic.claude-opus-5", "global.anthropic.claude-opus-5-5"]
)
def test_bedrocks_prices_are_those_that_genai_prices_lists_for_it(model):
    ours, theirs = price_of(profile("bedrock", model, {}), model), listed(model, "aws")
    for rate in ("input", "read", "write", "output"):
        assert getattr(ours, rate) == pytest.approx(getattr(theirs, rate))


def test_a_region_costs_more_on_vertex_unless_the_user_gives_the_price(project):
    def input_price(**variables):
        found = endpoint(project, CLAUDE_CODE_USE_VERTEX="1", **variables)
        return price_of(found.profile, found.setup.model).input

    assert input_price(CLOUD_ML_REGION="global") == 2
    assert input_price(CLOUD_ML_REGION="us-east5") == pytest.approx(2.2)
    own = json.dumps({"vertex": {"region": "us-east5", "price": {"input": 1, "output": 1}}})
    assert input_price(KEEPWARM_PROVIDERS=own) == 1


def test_a_deployment_is_treated_as_the_model_behind_it():
    found = profile("azure", "team-a", {"azure": {"deployments": {"team-a": "gpt-6.2-sol"}}})
    assert (found.markers, found.bound_reasoning, price_of(found, "team-a").input) == ("one", True, 2)
    assert price_of(profile("azure", "team-a", {}), "team-a") is None


async def test_aws_variables_leave_commands_once_the_session_moves_to_bedrock(project, server, cloud):
    project.env |= AWS | WHERE
    project.set(providers={"bedrock": {"base_url": cloud.url + ROOTS["bedrock"]}})
    agent = project.agent()
    agent.choose({"provider": "bedrock"})
    server.will(Call("shell", {"command": "env"}))
    await agent.turn("go")
    assert "AWS_REGION" in server.exchanges[-1].text and "AWS_SECRET_ACCESS_KEY" not in server.exchanges[-1].text


@pytest.mark.parametrize(
    ("provider", "copied", "path"),
    [
        ("azure", "/openai/v1/responses", "/openai/v1/responses"),
        ("azure", "/openai/responses?api-version=2025-04-01-preview", "/openai/v1/responses"),
        ("azure", "/openai/deployments/a/chat/completions?api-version=2025-01-01-preview", "/openai/v1/responses"),
        ("azure", "/team/openai/v1?route=a", "/team/openai/v1/responses?route=a"),
        ("foundry", "/anthropic/v1/messages", "/anthropic/v1/messages"),
    ],
)
def test_the_address_may_be_the_whole_target_that_the_portal_shows(project, provider, copied, path):
    project.set(provider=provider, model=None, base_url=f"https://mine.invalid{copied}")
    assert inside(project.agent()).client.endpoint.url == f"https://mine.invalid{path}"
