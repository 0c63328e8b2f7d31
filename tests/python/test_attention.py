"""Attention in its many spellings and operators, against ONNX Runtime."""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from graph_tune import InferenceSession, UnsupportedError, tune
from models import assert_right, command, contrib, model_for, noise, open_model, reference_session
from sessions import session_of

HEADS = "float[b, 4, m, 16] q, float[b, 4, n, 16] k, float[b, 4, n, 16] v, int64[b, n] mask"
CONSTANTS = {"c": 0.25, "zero": 0.0, "one": 1.0, "low": -3e38, "cap": 3.0, "two": np.array([1, 2])}
CONSTANTS["last"] = np.array([-1])
PRODUCT = "t = Transpose <perm = [0, 1, 3, 2]> (k) p = MatMul(q, t)"
KEYS = "wide = Unsqueeze(mask, two) keys = Cast <to = 9> (wide)"
ADDED = f"{KEYS} f = Cast <to = 1> (wide) g = Sub(one, f) added = Mul(g, low)"
CAUSAL = """size = Shape <start = 2> (p) all = ConstantOfShape <value = bool[1] {1}> (size)
    causal = Trilu <upper = 0> (all)"""
MIX = "w = Softmax(s) y = MatMul(w, v)"
SPELLINGS = {
    "no mask": f"{PRODUCT} s = Mul(p, c) {MIX}",
    "scale first": f"u = Mul(q, c) t = Transpose <perm = [0, 1, 3, 2]> (k) s = MatMul(u, t) {MIX}",
    "added mask": f"{PRODUCT} {ADDED} d = Div(p, cap) s = Add(d, added) {MIX}",
    "masked fill": f"{PRODUCT} {KEYS} s = Where(keys, p, low) {MIX}",
    "causal": f"{PRODUCT} {CAUSAL} {KEYS} both = And(causal, keys) s = Where(both, p, low) {MIX}",
    "added causal": f"{PRODUCT} {CAUSAL} bias = Where(causal, zero, low) s = Add(p, bias) {MIX}",
    "rows without keys": f"""{PRODUCT} {CAUSAL} {KEYS} both = And(causal, keys) bias = Where(both, zero, low)
        most = ReduceMax(bias, last) some = Greater(most, low) kept = Cast <to = 1> (some)
        m2 = Mul(bias, kept) s = Add(p, m2) {MIX}""",
    "softcap": f"{PRODUCT} d = Div(p, cap) h = Tanh(d) s = Mul(h, cap) {MIX}",
    "no NaN": f"""{PRODUCT} {KEYS} minus = Log(zero) s = Where(keys, p, minus) w = Softmax(s)
        bad = IsNaN(w) z = Where(bad, zero, w) y = MatMul(z, v)""",
    "merged heads": f"""{PRODUCT} {ADDED} d = Add(p, added) size = Shape <start = 2> (d)
        any = Constant <value = int64[1] {{-1}}> () flat = Concat <axis = 0> (any, size) s = Reshape(d, flat)
        w = Softmax(s) whole = Shape(d) back = Reshape(w, whole) y = MatMul(back, v)""",
}


def steps_of(model, **dims):
    config = json.loads(tune(model, budget=0, dims=dims, threads=1).config)
    return [node["computation"].split()[0] for node in config["nodes"] if "computation" in node]


def heads(items, queries, keys):
    mask = np.arange(keys) < np.linspace(keys, 0, items)[:, None]
    sizes = {"q": queries, "k": keys, "v": keys}
    feed = {name: noise(items, 4, size, 16, seed=ord(name)) for name, size in sizes.items()}
    return feed | {"mask": mask.astype(np.int64)}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_becomes_one_kernel(spelling):
    model = open_model(HEADS, SPELLINGS[spelling], **CONSTANTS)
    steps = steps_of(model, b=(1, 4), m=(1, 200), n=(2, 300))
    assert (steps.count("attention"), steps.count("matmul")) == (1, 0)
    session = InferenceSession(model)
    for sizes in [(3, 40, 130), (1, 1, 7), (2, 70, 70), (3, 5, 1)]:
        assert_right(session, model, heads(*sizes))


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("is_fixed", [False, True])
def test_memory_is_linear_in_the_length(spelling, is_fixed, tmp_path):
    onnx.save(open_model(HEADS, SPELLINGS[spelling], **CONSTANTS), tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", **heads(1, 2048, 2048))
    ranges = [] if is_fixed else ["--dim", "m=8:64", "--dim", "n=8:64"]
    done = command(tmp_path, "bench", "m.onnx", "-i", "in.npz", *ranges, "--repeat", 1, "--json")
    memory = json.loads(done.stdout)
    assert memory["arena_bytes"] + memory["weights_bytes"] < 2048 * 2048 / 2


def test_a_large_triangle_that_no_attention_reads_is_a_weight():
    body = "ones = Expand(one, side) w = Trilu(ones) y = MatMul(x, w)"
    model = open_model("float[2, 1024] x", body, one=1.0, side=np.array([1024, 1024]))
    assert steps_of(model) == ["matmul"]
    assert_right(InferenceSession(model), model, {"x": noise(2, 1024)})


def test_queries_may_also_feed_a_narrow_layer():
    body = "t = Transpose<perm=[0, 1, 3, 2]>(k) s = MatMul(q, t) p = Softmax(s) a = MatMul(p, k)"
    ports = "float[1, 2, 64, 64] q, float[1, 2, 64, 64] k"
    model = open_model(ports, body + " b = MatMul(q, w) y = Add(a, b)", w=noise(64, 64))
    feeds = [{"q": noise(1, 2, 64, 64, seed=i), "k": noise(1, 2, 64, 64, seed=9 + i)} for i in range(8)]
    assert tune(model, budget=0, max_error=0.05, calibration=feeds).precision_error <= 0.05


def test_attention_multiplies_in_bfloat16_under_a_budget():
    model = open_model(HEADS, SPELLINGS["added mask"], **CONSTANTS)
    feeds = [heads(2, 150 + n, 150 + n) for n in range(8)]
    result = tune(model, budget=0, max_error=0.02, calibration=feeds)
    if "avx512_bf16" not in Path("/proc/cpuinfo").read_text():
        assert result.precision_error == 0
        return
    got, wanted = (
        s.run(None, heads(3, 99, 201))[0]
        for s in (InferenceSession(model, result.config), reference_session(model))
    )
    assert 1e-4 < (got - wanted).std() / wanted.std() < 0.01


@pytest.mark.parametrize("spelling", ["causal", "rows without keys"])
def test_a_square_mask_without_batch_axes_serves_every_head(spelling):
    feed = heads(1, 30, 30) | {"causal": noise(30, 30) > 0}
    feed["causal"][3] = False
    model = model_for(SPELLINGS[spelling].replace(CAUSAL, ""), feed, **CONSTANTS)
    assert_right(InferenceSession(model), model, feed)


def test_weights_that_are_an_output_too_keep_their_matmuls():
    model = open_model(HEADS, SPELLINGS["added mask"], ("y", "w"), **CONSTANTS)
    assert_right(InferenceSession(model), model, heads(2, 9, 20))


ANGLES = np.outer(np.arange(200), 0.9 ** np.arange(8)).astype(np.float32)
TABLES = {"cos": np.cos(ANGLES), "sin": np.sin(ANGLES)}
CACHE = "float[b, 2, past, 16] past_k, float[b, 2, past, 16] past_v, int32[b] lasts, int32 total"


def grouped(attributes="", packed=False):
    parts = "float[b, s, 128] q" if packed else "float[b, s, 64] q, float[b, s, 32] k, float[b, s, 32] v"
    node = f"""y, present_k, present_v = com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 2
        {attributes}> ({"q, , " if packed else "q, k, v"}, past_k, past_v, lasts, total
        {", cos, sin" * ("do_rotary" in attributes)})"""
    tables = TABLES if "do_rotary" in attributes else {}
    return contrib(f"{parts}, {CACHE}", node, ("y", "present_k", "present_v"), **tables)


def step(tokens, lengths, packed=False):
    widths = {"q": 128} if packed else {"q": 64, "k": 32, "v": 32}
    feed = {name: noise(len(lengths), tokens, n, seed=ord(name) + lengths[0]) for name, n in widths.items()}
    return feed | {"lasts": np.int32(lengths) - 1, "total": np.array(max(lengths), np.int32)}


@pytest.mark.parametrize(
    ("attributes", "packed"),
    [
        ("", False),
        (", do_rotary = 1, local_window_size = 9", True),
        (", do_rotary = 1, rotary_interleaved = 1, softcap = 2.0, scale = 0.4", False),
    ],
)
@pytest.mark.parametrize("steps", [[(30, [30]), (1, [31]), (20, [51])], [(12, [12, 5, 9]), (1, [13, 6, 10])]])
def test_grouped_queries_through_a_prompt_and_its_answer(attributes, packed, steps):
    model = grouped(attributes, packed)
    ours, theirs = InferenceSession(model), reference_session(model)
    past = dict.fromkeys(("past_k", "past_v"), np.zeros((len(steps[0][1]), 2, 0, 16), np.float32))
    for tokens, lengths in steps:
        feed = step(tokens, lengths, packed) | past
        got, wanted = ours.run(None, feed), theirs.run(None, feed)
        for item, length in enumerate(lengths):
            for mine, expected in zip(got, wanted, strict=True):
                assert mine.shape == expected.shape
                np.testing.assert_allclose(
                    mine[item, ..., :length, :], expected[item, ..., :length, :], atol=2e-5
                )
        past = dict(zip(past, wanted[1:], strict=True))


def test_further_inputs_are_unsupported_unless_they_are_left_out():
    model = grouped()
    past = dict.fromkeys(("past_k", "past_v"), np.zeros((1, 2, 0, 16), np.float32))
    model.graph.node[0].input.extend([""] * 5)
    assert_right(InferenceSession(model), model, step(3, [3]) | past)
    model.graph.node[0].input[11] = "q"
    with pytest.raises(UnsupportedError, match="with 12 inputs"):
        InferenceSession(model)


@pytest.mark.usefixtures("with_provider")
def test_tokens_append_in_a_buffer_that_past_and_present_share():
    model = grouped(", do_rotary = 1")
    results = []
    for session in (session_of(model), reference_session(model)):
        binding, outputs = session.io_binding(), []
        caches = {half: np.full((1, 2, 40, 16), 7, np.float32) for half in "kv"}
        for half, cache in caches.items():
            shared = onnxruntime.OrtValue.ortvalue_from_numpy(cache)
            binding.bind_ortvalue_input(f"past_{half}", shared)
            binding.bind_ortvalue_output(f"present_{half}", shared)
        for tokens, length in [(20, 20), *((1, n) for n in range(21, 30))]:
            for name, value in step(tokens, [length]).items():
                binding.bind_cpu_input(name, value)
            binding.bind_output("y")
            session.run_with_iobinding(binding)
            outputs.append(binding.get_outputs()[-1].numpy()[0])
        results.append([np.concatenate(outputs), *caches.values()])
    for got, wanted in zip(*results, strict=True):
        np.testing.assert_allclose(got, wanted, atol=2e-5)
    assert (results[0][1][:, :, 29:] == 7).all()


@pytest.mark.usefixtures("with_provider")
def test_the_unused_rows_of_a_shared_cache_may_hold_nan():
    model, feed = grouped(), step(1, [10, 4])
    cache = noise(2, 2, 40, 16)
    wanted = reference_session(model).run(None, feed | {"past_k": cache, "past_v": cache})[0]
    cache[0, :, 9:] = cache[1, :, 3:] = np.nan
    session = session_of(model)
    binding = session.io_binding()
    for half in "kv":
        shared = onnxruntime.OrtValue.ortvalue_from_numpy(cache.copy())
        binding.bind_ortvalue_input(f"past_{half}", shared)
        binding.bind_ortvalue_output(f"present_{half}", shared)
    for name, value in feed.items():
        binding.bind_cpu_input(name, value)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    np.testing.assert_allclose(binding.get_outputs()[-1].numpy(), wanted, atol=2e-5)


def test_one_session_serves_few_and_many_queries_of_strided_heads():
    node = "y = com.microsoft.MultiHeadAttention <num_heads = 3> (q, k, v)"
    model = contrib("float[1, m, 60] q, float[1, n, 60] k, float[1, n, 60] v", node)
    session = InferenceSession(model, threads=2)
    for queries, keys in [(1, 300), (1100, 40), (127, 700), (600, 900), (128, 5), (3, 1000)]:
        feed = {"q": noise(1, queries, 60), "k": noise(1, keys, 60, seed=1), "v": noise(1, keys, 60, seed=2)}
        assert_right(session, model, feed)


def test_the_last_query_under_a_causal_mask_sees_all_keys():
    node = "y = com.microsoft.MultiHeadAttention <num_heads = 4, unidirectional = 1> (q, k, k)"
    model = contrib("float[1, m, 64] q, float[1, n, 64] k", node)
    assert_right(InferenceSession(model), model, {"q": noise(1, 3, 64), "k": noise(1, 7, 64, seed=1)})


@pytest.mark.parametrize("attributes", ["", ", unidirectional = 1, scale = 0.3"])
@pytest.mark.parametrize("mask", ["int32[b] mask", "int32[b, total] mask"])
def test_multi_head_attention_with_a_bias_a_mask_and_a_past(attributes, mask):
    inputs = f"""float[b, s, 64] q, float[b, s, 64] k, float[b, s, 64] v, {mask}, float[1, 4, s, total] extra,
        float[b, 4, past, 16] past_k, float[b, 4, past, 16] past_v"""
    node = f"""y, present_k, present_v = com.microsoft.MultiHeadAttention <num_heads = 4 {attributes}>
        (q, k, v, bias, mask, extra, past_k, past_v)"""
    model = contrib(inputs, node, ("y", "present_k", "present_v"), bias=noise(192))
    session = InferenceSession(model)
    for tokens, past in [(11, 6), (1, 20)]:
        lengths = np.int32([tokens + past, past + 1])
        feed = {name: noise(2, tokens, 64, seed=ord(name)) for name in "qkv"}
        feed |= {f"past_{half}": noise(2, 4, past, 16, seed=ord(half)) for half in "kv"}
        feed["mask"] = np.int32(np.arange(tokens + past) < lengths[:, None]) if "total" in mask else lengths
        assert_right(session, model, feed | {"extra": noise(1, 4, tokens, tokens + past)})


def test_packed_inputs_of_multi_head_attention_are_its_three_inputs():
    call = "y = com.microsoft.MultiHeadAttention <num_heads = 4>"
    apart = contrib("float[2, 9, 64] q, float[2, 9, 64] k, float[2, 9, 64] v", f"{call} (q, k, v)")
    packed = noise(2, 9, 4, 3, 16)
    feed = {name: packed[:, :, :, i].reshape(2, 9, 64) for i, name in enumerate("qkv")}
    (wanted,) = reference_session(apart).run(None, feed)
    for inputs, names, given in [
        ("float[2, 9, 4, 3, 16] q", "q", {"q": packed}),
        ("float[2, 9, 64] q, float[2, 9, 4, 2, 16] k", "q, k", {"q": feed["q"], "k": packed[:, :, :, 1:]}),
    ]:
        (got,) = InferenceSession(contrib(inputs, f"{call} ({names})")).run(None, given)
        np.testing.assert_allclose(got, wanted, atol=2e-5)


@pytest.mark.parametrize(
    ("shape", "attributes", "ids"),
    [
        ((2, 5, 64), "", np.arange(10).reshape(2, 5) * 3),
        ((2, 4, 5, 16), "<interleaved = 1>", np.array([7])),
        ((2, 5, 96), "<num_heads = 4, rotary_embedding_dim = 16>", np.array([2])),
    ],
)
def test_rotary_embedding(shape, attributes, ids):
    inputs = f"float{list(shape)} x, int64{list(ids.shape)} ids"
    model = contrib(inputs, f"y = com.microsoft.RotaryEmbedding {attributes} (x, ids, cos, sin)", **TABLES)
    assert_right(InferenceSession(model), model, {"x": noise(*shape), "ids": ids})


def test_simplified_normalisations():
    nodes = """a, , , sum = com.microsoft.SkipSimplifiedLayerNormalization <epsilon = 1e-3> (x, skip, g, bias)
        y = SimplifiedLayerNormalization <epsilon = 0.5> (a, g)"""
    model = contrib(
        "float[2, 3, 40] x, float[2, 3, 40] skip", nodes, ("y", "sum"), g=noise(40), bias=noise(40, seed=1)
    )
    assert_right(InferenceSession(model), model, {"x": noise(2, 3, 40), "skip": noise(2, 3, 40, seed=2)})
