import json

import pytest


@pytest.mark.parametrize("options", [[], ["--zeros"], ["--isolate"]])
def test_one_trace_holds_stages_with_their_layers_inside(cli, color_model, tmp_path, options):
    trace = tmp_path / "trace.json"
    result = cli("profile", "-m", color_model, "--runs", 3, "-o", trace, *options)
    assert (result.code, "infer" in result.out, "Conv" in result.out) == (0, True, True)
    events = json.loads(trace.read_text())["traceEvents"]
    infers = [event for event in events if event["name"] == "infer"]
    convs = [event for event in events if event.get("args", {}).get("op_name") == "Conv"]
    assert len(infers) == len(convs) == 3
    for infer, conv in zip(infers, convs, strict=True):
        assert infer["ts"] <= conv["ts"] <= infer["ts"] + infer["dur"]
