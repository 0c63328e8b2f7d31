"""Sessions of ONNX Runtime with the provider and without it."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import onnxruntime
from graph_tune import provider
from models import noise

WEIGHTS = {"w": noise(32, 32, 3, 3) / 17}


def settings_with(entries=None, **attributes):
    settings = onnxruntime.SessionOptions()
    for key, value in (entries or {}).items():
        settings.add_session_config_entry(key, value)
    for key, value in attributes.items():
        setattr(settings, key, value)
    return settings


def plain_session(model, settings=None, providers=("CPUExecutionProvider",)):
    """`model` is a path or a ModelProto."""
    source = model if isinstance(model, str) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, settings, providers=providers)


def session_of(model, /, threads=2, settings=None, by_hand=False, **options):
    """With the provider, from enable() or else from the session's options."""
    settings = settings or onnxruntime.SessionOptions()
    settings.intra_op_num_threads, settings.enable_profiling = threads, True
    provider.enable(**options)  # which registers it too
    try:
        if not by_hand:
            return plain_session(model, settings)
    finally:
        provider.disable()
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == provider.NAME]
    settings.add_provider_for_devices(devices, options)
    return plain_session(model, settings, None)


def nodes_run(session):
    """By operator; a partition counts as "ours"."""
    events = [event.get("args", {}) for event in json.loads(Path(session.end_profiling()).read_text())]
    return Counter(
        "ours" if e["provider"] == provider.NAME else e["op_name"] for e in events if "provider" in e
    )


def assert_alike(session, reference, feed, tolerance=1e-4):
    for got, expected in zip(session.run(None, feed), reference.run(None, feed), strict=True):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(got, expected, atol=tolerance * float(np.abs(expected).max(initial=0)))
