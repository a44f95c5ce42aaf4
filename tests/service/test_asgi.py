"""The application without `bellwright serve`: under stock uvicorn, and under httpx.ASGITransport."""

import asyncio
import os
import re
import subprocess
import sys
from types import SimpleNamespace

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from bellwright_service.api.app import create_app
from bellwright_service.api.dependencies import get_pool
from bellwright_service.core.settings import Settings
from bellwright_service.core.tasks import Reply
from tests.servers import START_SECONDS, wait_until
from tests.service.helpers import (
    ENDLESS,
    LONG_RUNNING,
    SMALL,
    SMALL_VALUES,
    assert_problem,
    assert_success,
    build_post_head,
    open_connection,
    read_status,
    start_request,
)

GUARDED_HEADERS = [({"Host": "other.example"}, "ALLOWED_HOSTS"), ({"Sec-Fetch-Site": "cross-site"}, "another site")]


def build_environment(data_directory):
    return {
        "BELLWRIGHT_WORKERS": "1",
        "BELLWRIGHT_UPLOAD_TIMEOUT_SECONDS": "1",
        "BELLWRIGHT_DATA_DIR": str(data_directory),
    }


def create_client(app, base_url="http://localhost"):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url=base_url)


@pytest.fixture(scope="module")
def stock_server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("uvicorn")
    log_path = directory / "log"
    command = [sys.executable, "-m", "uvicorn", "--factory", "bellwright_service.api.app:create_app", "--port", "0"]
    with log_path.open("wb") as log:
        process = subprocess.Popen(command, env=os.environ | build_environment(directory), stdout=log, stderr=log)
    try:
        url = wait_until(lambda: re.search(r"running on (\S+)", log_path.read_text()), START_SECONDS)[1]
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as http:
            wait_until(lambda: http.get("/ready").is_success, START_SECONDS)
            yield SimpleNamespace(url=url, http=http)
        process.terminate()
        process.wait(60)
        assert "Application shutdown complete" in log_path.read_text()
        assert "Traceback" not in log_path.read_text()
    finally:
        process.kill()


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
async def client(anyio_backend, tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name, value in build_environment(tmp_path_factory.mktemp("asgi")).items():
            monkeypatch.setenv(name, value)
        app = create_app()
    async with app.router.lifespan_context(app), create_client(app) as client:
        await wait_for_text(client, "/ready", '"ready"', START_SECONDS)
        yield client


async def wait_for_text(client, path, expected, timeout_seconds=30):
    async with asyncio.timeout(timeout_seconds):
        while expected not in (await client.get(path)).text:
            await asyncio.sleep(0.02)


def test_uvicorn_solves_and_runs_jobs(stock_server):
    response = stock_server.http.post("/solve/", json=SMALL)
    assert assert_success(response)["values"] == pytest.approx(SMALL_VALUES)
    assert response.headers["X-Request-ID"]
    job_path = stock_server.http.post("/jobs", json=SMALL).headers["Location"]
    assert '"succeeded"' in stock_server.http.get(f"{job_path}/events").text


@pytest.mark.parametrize(("headers", "expected"), GUARDED_HEADERS)
def test_uvicorn_applies_the_guards(stock_server, headers, expected):
    assert expected in assert_problem(stock_server.http.post("/solve", json=SMALL, headers=headers), 403)


def test_uvicorn_times_out_a_stalled_upload(stock_server):
    with open_connection(stock_server, build_post_head(1000) + b"{") as connection:
        assert read_status(connection) == 408


def test_uvicorn_cancels_the_solve_of_a_disconnected_client(stock_server):
    with start_request(stock_server, ENDLESS):
        wait_until(lambda: f"{LONG_RUNNING} 1" in stock_server.http.get("/metrics").text)
    wait_until(lambda: f"{LONG_RUNNING} 0" in stock_server.http.get("/metrics").text)
    assert 'route="/solve",status="499"' in stock_server.http.get("/metrics").text


@pytest.mark.anyio
async def test_the_transport_solves_and_runs_jobs(client):
    assert assert_success(await client.post("/solve", json=SMALL))["values"] == pytest.approx(SMALL_VALUES)
    job_path = (await client.post("/jobs", json=SMALL)).headers["Location"]
    assert '"succeeded"' in (await client.get(f"{job_path}/events")).text


@pytest.mark.anyio
@pytest.mark.parametrize(("headers", "expected"), GUARDED_HEADERS)
async def test_the_transport_applies_the_guards(client, headers, expected):
    assert expected in assert_problem(await client.post("/solve", json=SMALL, headers=headers), 403)


@pytest.mark.anyio
async def test_the_transport_times_out_a_stalled_upload(client):
    async def iterate_stalled_body():
        yield b"{"
        await asyncio.Future()

    assert "stalled" in assert_problem(await client.post("/solve", content=iterate_stalled_body()), 408)


@pytest.mark.anyio
async def test_the_transport_cancels_the_solve_of_a_cancelled_request(client):
    request = asyncio.create_task(client.post("/solve", json=ENDLESS))
    await wait_for_text(client, "/metrics", f"{LONG_RUNNING} 1")
    request.cancel()
    with pytest.raises(asyncio.CancelledError):
        await request
    assert f"{LONG_RUNNING} 0" in (await client.get("/metrics")).text


@pytest.mark.anyio
@pytest.mark.parametrize("route", ["POST /solve", "POST /jobs", "GET /ready"])
async def test_a_missing_lifespan_is_explained(route):
    async with create_client(create_app()) as client:
        assert "lifespan_context(app)" in assert_problem(await client.request(*route.split(), json=SMALL), 500)


@pytest.mark.anyio
async def test_an_operation_uses_an_overridden_dependency():
    async def run_task(task):
        return Reply(200, "text/plain", task.route.encode())

    app = create_app()
    app.dependency_overrides[get_pool] = lambda: SimpleNamespace(run=run_task)
    async with create_client(app) as client:
        assert (await client.post("/evaluate", json=SMALL)).text == "evaluate"


@pytest.mark.anyio
async def test_a_mounted_app_keeps_its_public_and_private_routes():
    parent = Starlette(routes=[Mount("/mdp", create_app(Settings(api_keys="key")))])
    async with create_client(parent, "http://localhost/mdp") as client:
        assert assert_success(await client.get("/health/")) == {"status": "ok"}
        assert "API key" in assert_problem(await client.post("/solve", json=SMALL), 401)


@pytest.mark.anyio
async def test_a_mount_that_would_bypass_the_keys_prevents_startup():
    app = create_app(Settings(api_keys="key"))
    app.mount("/files", Starlette())
    with pytest.raises(RuntimeError, match=r"/files.* would bypass api_keys"):
        await app.router.lifespan_context(app).__aenter__()


def test_the_module_level_app_is_created_on_first_use():
    program = "import bellwright_service.api.app as m; assert 'app' not in vars(m); assert m.app is m.app"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
