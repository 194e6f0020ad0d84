import pytest
from pydantic import ValidationError

from assistant.errors import BadRequest
from assistant.models import Message, ModelSettings, Request

VLLM = {"backend": "vllm", "name": "m"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"url": "http://host/v1"}, "`url` is for backend openai or vllm, not embedded"),
        ({"backend": "vllm"}, "needs the `name`"),
        ({"backend": "openai", "name": "m"}, "needs the server's `url`"),
        (VLLM | {"url": "http://host/v1", "command": "vllm"}, "either `url`"),
        (VLLM | {"url": "host:8000/v1"}, "http or https address"),
        (VLLM | {"url": "http://ada:hunter2/x@host/v1"}, "http or https address"),
        (VLLM | {"api_key": "hunter2é"}, "printable ASCII"),
        (VLLM | {"args": "--x 'open"}, "closing quotation"),
    ],
)
def test_bad_settings_name_their_error(settings, message):
    with pytest.raises(ValidationError, match=message) as caught:
        ModelSettings(**settings)
    assert "hunter2" not in str(caught.value)


def test_relative_paths_start_at_the_configurations_folder(tmp_path):
    def read(**settings):
        return ModelSettings.model_validate(settings, context={"folder": tmp_path})

    (tmp_path / "tuned").mkdir()
    ours = read(name="tuned", harness="mine")
    assert (ours.name, ours.harness) == (str(tmp_path / "tuned"), str(tmp_path / "mine"))
    theirs = read(name="Qwen/Qwen3.5-2B", harness="compact")
    assert (theirs.name, theirs.harness) == ("Qwen/Qwen3.5-2B", "compact")
    assert read(**VLLM, command="env/bin/vllm serve").command == (str(tmp_path / "env/bin/vllm"), "serve")
    assert read(backend="vllm", name="tuned", url="http://host/v1").name == "tuned"


@pytest.mark.parametrize("change", [{"n": 0}, {"max_tokens": 0}, {"temperature": float("nan")}, {"stop": ("",)}])
def test_a_senseless_request_cannot_be_made(change):
    with pytest.raises(BadRequest):
        Request((Message("user", "x"),), **change)
