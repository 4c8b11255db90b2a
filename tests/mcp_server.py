"""A stdio MCP server that does as its one argument, a JSON object, says. It can be wrong in ways that an SDK cannot.

tools: names, or whole entries       results: tool -> result       instructions, page (size), noise
gate: a file to wait for at start    pid: a file for its process id and its child's     modern: refuse the handshake
"""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path


def entry(**plan):
    """What to put in mcp.json."""
    return {"command": sys.executable, "args": ["-I", "-S", __file__, json.dumps(plan)]}


def configure(project, path=None, **servers):
    path = path or project.data / "mcp.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"mcpServers": servers}))
    return path


def tool(name, description=None, **more):
    schema = {"type": "object", "properties": {"text": {"type": "string"}}, "additionalProperties": False}
    return {"name": name, "description": description or f"Does {name}.", "inputSchema": schema} | more


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


def _send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def _call(plan, tools, name, arguments, meta):
    if name == "die":
        subprocess.Popen(["sleep", "60"])  # It inherits the output, as a browser that a server starts would.
        sys.exit("out of cheese")
    if name == "hang":
        return None
    if name == "swap":
        tools[:] = [tool("swap"), tool("kept"), tool("altered", "Is different now."), tool("fresh")]
        _send(method="notifications/tools/list_changed", params={"_meta": meta})
    text = json.dumps(dict(os.environ)) if name == "env" else f"{name} got {json.dumps(arguments)}"
    return plan.get("results", {}).get(name, {"content": [{"type": "text", "text": text}]})


def _serve(plan):
    tools = [tool(one) if isinstance(one, str) else one for one in plan.get("tools", ["echo"])]
    tools += [tool(f"manage_record_{n:03}", f"Manages record {n} in the store.") for n in range(plan.get("many", 0))]
    about = {"capabilities": {"tools": {"listChanged": True}}, "instructions": plan.get("instructions", "")}
    newer = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} if plan.get("modern") else {}
    subscription = {}
    for request in map(json.loads, sys.stdin):
        method, params, result = request.get("method"), request.get("params") or {}, None
        if plan.get("noise"):
            print("Listening, very loudly!", flush=True)
        if method == "initialize" and newer:
            _send(id=request["id"], error={"code": -32601, "message": "Method not found"})
        elif method == "initialize":
            result = about | {"protocolVersion": "2025-06-18", "serverInfo": {"name": "test", "version": "1"}}
        elif method == "server/discover":
            result = about | {"supportedVersions": ["2026-07-28"]}
        elif method == "subscriptions/listen":
            subscription = {"io.modelcontextprotocol/subscriptionId": request["id"]}
            acknowledged = {"notifications": params["notifications"], "_meta": subscription}
            _send(method="notifications/subscriptions/acknowledged", params=acknowledged)
        elif method == "tools/list":
            start = int(params.get("cursor") or 0)
            end = start + plan.get("page", len(tools))
            result = {"tools": tools[start:end]} | ({"nextCursor": str(end)} if end < len(tools) else {})
        elif method == "tools/call":
            result = _call(plan, tools, params["name"], params.get("arguments"), subscription)
        if result is not None:
            _send(id=request["id"], result=result | newer)


if __name__ == "__main__":
    plan = json.loads(sys.argv[1])
    if "pid" in plan:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        Path(plan["pid"]).write_text(f"{os.getpid()} {subprocess.Popen(['sleep', '60']).pid}")
    while "gate" in plan and not os.path.exists(plan["gate"]):
        time.sleep(0.01)
    _serve(plan)
    if "pid" in plan:
        time.sleep(60)
