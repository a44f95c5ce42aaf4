"""Batches on real workers: no task's failure or duration affects the others."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest

from bellwright_service.core.settings import Settings
from bellwright_service.core.tasks import Task, map_body
from bellwright_service.pool.pool import Pool
from tests.service.helpers import ENDLESS, SMALL, assert_success


def build_request(reward):
    """The only state's value is 2 * reward."""
    return {"model": {"transitions": [[[1]]], "rewards": [reward]}, "discount": 0.5}


def test_each_of_many_clients_gets_its_own_result(server):
    with ThreadPoolExecutor(24) as clients:
        responses = clients.map(lambda reward: server.http.post("/solve", json=build_request(reward)), range(300))
    assert [assert_success(response)["values"][0] for response in responses] == pytest.approx(range(0, 600, 2))


@pytest.fixture(scope="module")
def run_with_pool():
    """Runs a coroutine function on a warm pool with one slot in each lane."""
    with asyncio.Runner() as runner:
        pool = runner.run(Pool(Settings(workers=1)).__aenter__())
        runner.run(pool.warm.wait())
        yield lambda run_scenario: runner.run(asyncio.wait_for(run_scenario(pool), 30))
        runner.run(pool.__aexit__())


def submit_request(pool, request):
    return asyncio.create_task(pool.run(Task("solve", orjson.dumps(request))))


async def submit_batch(pool, *requests):
    """Return the requests' asyncio tasks, once they are dispatched as one batch."""
    await submit_request(pool, SMALL)  # Leaves a worker idle.
    blocker, *tasks = (submit_request(pool, each) for each in (SMALL, *requests))
    await blocker
    [leader] = pool.quick.running
    assert len(leader.followers) == len(requests) - 1
    return tasks


async def read_value(task):
    return orjson.loads(map_body((await task).body)[:])["values"][0]


def test_an_error_or_a_large_result_in_a_batch_reaches_its_own_caller(run_with_pool):
    async def run_scenario(pool):
        large = build_request(2) | {"horizon": 3000}
        first, refused, second, third = await submit_batch(
            pool, build_request(1), {"model": 1}, large, build_request(3)
        )
        assert (await refused).status == 422
        assert [await read_value(task) for task in (first, second, third)] == pytest.approx([2, 4, 6])

    run_with_pool(run_scenario)


def test_a_long_solve_in_a_batch_delays_no_other_task(run_with_pool):
    async def run_scenario(pool):
        before, endless, after = await submit_batch(pool, build_request(1), ENDLESS, build_request(2))
        assert [await read_value(before), await read_value(after)] == pytest.approx([2, 4])
        assert not endless.done()
        endless.cancel()
        await asyncio.wait([endless])
        assert not pool.long.running | pool.quick.running

    run_with_pool(run_scenario)


def test_a_small_request_does_not_wait_until_a_burst_of_long_ones_has_been_tried(run_with_pool):
    async def run_scenario(pool):
        *burst, small = (submit_request(pool, each) for each in [ENDLESS] * 20 + [build_request(1)])
        assert await read_value(small) == pytest.approx(2)
        assert len(pool.long.waiting) < 5
        for task in burst:
            task.cancel()
        await asyncio.wait(burst)

    run_with_pool(run_scenario)


@pytest.mark.parametrize("position", [0, 1])
def test_a_cancellation_in_a_batch_ends_only_its_own_solve(run_with_pool, position):
    async def run_scenario(pool):
        requests = [build_request(1), build_request(1)]
        requests.insert(position, ENDLESS)
        tasks = await submit_batch(pool, *requests)
        tasks.pop(position).cancel()
        assert [await read_value(task) for task in tasks] == pytest.approx([2, 2])
        assert not pool.long.running | pool.quick.running

    run_with_pool(run_scenario)


def test_a_batch_whose_worker_is_killed_restarts(run_with_pool):
    async def run_scenario(pool):
        slow, after = await submit_batch(pool, ENDLESS | {"time_limit": 0.1}, build_request(2))
        [leader] = pool.quick.running
        pool._supervisor.workers[leader.worker].process.kill()
        assert (await slow).status == 200
        assert await read_value(after) == pytest.approx(4)

    run_with_pool(run_scenario)
