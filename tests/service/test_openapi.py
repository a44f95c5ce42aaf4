"""The committed OpenAPI document is the served one, and describes the responses."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.servers import run_server
from tests.service.helpers import assert_success

DOCUMENT = json.loads((Path(__file__).parents[2] / "openapi" / "openapi.json").read_text())
MAX_EXAMPLE_COUNT = os.environ.get("SCHEMATHESIS_EXAMPLES", "25")


def test_the_committed_document_is_the_served_one(server):
    assert assert_success(server.http.get("/openapi.json")) == DOCUMENT, "run make openapi"


@pytest.mark.parametrize("path", ["/solve", "/evaluate"])
def test_every_example_works(server, path):
    content = DOCUMENT["paths"][path]["post"]["requestBody"]["content"]
    for example in content["application/json"]["examples"].values():
        assert assert_success(server.http.post(path, json=example["value"]))["status"] == "converged"
    query = {"discount": 0.9} | ({"policy": "run,replace"} if path == "/evaluate" else {})
    csv = content["text/csv"]["example"]
    response = server.http.post(path, params=query, content=csv, headers={"Content-Type": "text/csv"})
    assert assert_success(response)["states"] == ["working", "broken"]


def test_the_reference_page_needs_no_other_host(server):
    links = re.findall(r'(?:src|href)="(.*?)"', server.http.get("/docs").text)
    assert len(links) >= 2
    for link in links:
        assert link.startswith("/")
        assert server.http.get(link).status_code == 200


def test_schemathesis_finds_no_server_error_and_no_response_off_its_schema(tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    with run_server(max_seconds=2, job_time_limit=2, max_transitions=10**6, max_response_bytes=10**6) as server:
        command = [Path(sys.executable).with_name("schemathesis"), "run", f"{server.url}/openapi.json"]
        options = [
            "--checks",
            checks,
            "--seed",
            "1",
            "--phases",
            "examples,fuzzing",
            "--max-examples",
            MAX_EXAMPLE_COUNT,
        ]
        run = subprocess.run([*command, *options], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout[-5000:]
