"""Sessions in front of two workers, behind the real vllm-router."""

import asyncio
import contextlib
from itertools import pairwise

import pytest

from engine import llama_server, require_router, router
from keepwarm.agent.events import Requested
from keepwarm.bench.loopback import Response
from keepwarm.bench.server import Server

pytestmark = [pytest.mark.engine, pytest.mark.timeout(1800)]


class Worker(Server):
    """A scripted worker, with the health check that the router asks for."""

    def respond(self, request):
        return Response(200, "application/json", "{}") if request.path == "/health" else super().respond(request)


async def converse(project, prompts, **options):
    """The usage of each request of one session, which is closed and resumed before its last prompt."""
    agent = project.agent(**options)
    for prompt in prompts[:-1]:
        assert (await agent.turn(prompt)).status == "done"
    assert (await (await project.resumed(**options)).turn(prompts[-1])).status == "done"
    await project.close()
    return [request.usage for request in project.said(Requested)]


async def workers_of_each_session(local, policy, sessions):
    """Which workers served each session, when all run at once."""
    require_router()
    with Worker() as one, Worker() as other, router(policy, [one.url, other.url]) as url:
        projects = [local(url, f"user{number}") for number in range(sessions)]
        await asyncio.gather(*(converse(project, ["One.", "Two.", "Three."]) for project in projects))
    assert len(one.exchanges) + len(other.exchanges) == 3 * sessions
    return [
        frozenset(worker.url for worker in (one, other) if any(f"{project.root}\n" in e.text for e in worker.exchanges))
        for project in projects
    ]


async def test_concurrent_sessions_each_stay_on_their_worker_also_after_a_resume(local):
    served = await workers_of_each_session(local, "consistent_hash", sessions=24)

    assert {len(workers) for workers in served} == {1}
    assert len(set(served)) == 2  # both are used; 24 random ids fall on one about once in millions of runs


async def test_round_robin_moves_a_session_between_workers(local):
    (workers,) = await workers_of_each_session(local, "round_robin", sessions=1)

    assert len(workers) == 2


def reuses_the_last(usages):
    return [usage.read >= last.prompt for last, usage in pairwise(usages)]


@pytest.mark.long
async def test_real_workers_keep_each_sessions_cache_by_hash_and_lose_it_by_round_robin(local):
    prompts = ["Say hello.", "Say thanks.", "Say yes.", "Say goodbye."]
    with contextlib.ExitStack() as stack:
        workers = [stack.enter_context(llama_server(threads=1, context=2048, slots=4)) for _ in range(2)]
        with router("consistent_hash", workers) as url:
            sticky = await asyncio.gather(
                *(converse(local(url, name), [f"I am {name}. {prompt}" for prompt in prompts]) for name in "ABC")
            )
        with router("round_robin", workers) as url:
            moving = await converse(local(url, "D"), prompts)

    print(sticky, moving)
    for usages in sticky:
        assert all(reuses_the_last(usages))
    assert not any(reuses_the_last(moving))
