import pytest

from bellwright.presets import PRESETS


@pytest.mark.parametrize("name", PRESETS)
def test_posting_the_formulas_gives_the_presets_answer(server, name):
    description = server.http.get(f"/presets/{name}").raise_for_status().json()
    if not PRESETS[name].formulas:
        assert description["formulas"] is None
        return
    requests = [{"model": description["formulas"], **description["defaults"]}, {"model": {"preset": name}}]
    actual, expected = (server.http.post("/solve", json=request).raise_for_status().json() for request in requests)
    assert actual["policy"] == expected["policy"]
    field = "gain" if description["defaults"].get("criterion") == "average" else "values"
    assert actual[field] == pytest.approx(expected[field], abs=actual["error_bound"] + expected["error_bound"])
