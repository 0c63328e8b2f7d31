import os

# Before ONNX Runtime is imported, here or in a child: its official builds report their use over the network.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import graph_tune
import onnx
import pytest
from graph_tune import provider
from models import convnet


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Keeps the user's cache and library out of it, also for child processes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("TMPDIR", str(tmp_path_factory.mktemp("tmp")))
        patch.setenv("PYTHONPATH", os.path.dirname(os.path.dirname(os.path.abspath(graph_tune.__file__))))
        patch.delenv("GRAPH_TUNE_LIBRARY", raising=False)
        yield


@pytest.fixture
def with_provider(tmp_path, monkeypatch):
    """For a test that enables the provider, and writes into the current folder."""
    if not os.environ.get("ONNXRUNTIME_INCLUDE_DIR"):
        pytest.skip("built without ONNX Runtime's headers")
    monkeypatch.chdir(tmp_path)
    yield
    provider.disable()


@pytest.fixture
def model_path(tmp_path):
    onnx.save(convnet(), tmp_path / "net.onnx")
    return tmp_path / "net.onnx"


@pytest.fixture(scope="session")
def tuned():
    """The result and the records of convnet() at a batch of 2."""
    records = graph_tune.Records()
    return graph_tune.tune(convnet("batch"), records, dims={"batch": 2}, trials=6, threads=1), records
