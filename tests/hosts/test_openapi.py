"""Requests that schemathesis makes up from the OpenAPI document, both valid and not.

For a longer search, run this file with `TEST_OPENAPI_EXAMPLES=200` and `--timeout 0`.
"""

import os

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from schemathesis import GenerationMode

from tests.support.cortex import model, serve
from tests.support.processes import ROOT

EXAMPLES = int(os.environ.get("TEST_OPENAPI_EXAMPLES", "3"))  # Of each route, in each mode.
ADDRESSES = ("mcpConfig", "mcpAvailableServers")  # The server would call what these name.


def answers_to(cortex, cases):
    answers = []

    @settings(max_examples=EXAMPLES, phases=[Phase.generate], suppress_health_check=[*HealthCheck])
    @given(cases)
    def send(case):
        for name in ADDRESSES if isinstance(case.body, dict) else ():
            case.body.pop(name, None)
        response = case.call(cortex.url, headers=dict(cortex.http.headers))
        answers.append((response.status_code, case.path, case.body))

    send()
    return answers


@pytest.mark.slow
def test_no_request_made_from_the_document_gets_a_500(tmp_path, provider):
    config = {
        "models": {"m": model(provider)},
        "modelRedirects": {"oai-gpt54-mini": "m", "gpt-5.4-mini": "m"},
        "pathwaysPath": str(ROOT / "examples" / "pathways"),
        "max_retry_wait_seconds": 0,
    }
    with serve(tmp_path, config) as cortex:
        document = cortex.http.get("/rest/openapi.json").json()
        schema = schemathesis.openapi.from_dict(document)
        schema.validate()
        answers = [
            answer
            for path in document["paths"]
            for mode in GenerationMode
            for answer in answers_to(cortex, schema[path]["POST"].as_strategy(mode))
        ]

    assert [answer for answer in answers if answer[0] == 500] == []
    assert "Traceback" not in cortex.process.output, cortex.process.output  # As from an async job.
    assert {path for _, path, _ in answers} == document["paths"].keys() >= {"/rest/shout"}
    assert {200, 400} <= {status for status, *_ in answers}
