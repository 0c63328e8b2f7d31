"""The example for ONNX Runtime GenAI, on a tiny 4-bit chat model."""

import json
import string
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from models import contrib, noise

EXAMPLE = Path(__file__).parents[2] / "examples/chat.py"
TOKENS = [*string.ascii_letters[:31], "</s>"]
PLAIN = (
    "import graph_tune.provider, onnxruntime_genai, runpy\n"
    "graph_tune.provider.genai_config = lambda folder, **_: onnxruntime_genai.Config(folder)\n"
    f"runpy.run_path({str(EXAMPLE)!r})"
)


def product(result, data, width):
    node = f"""{result} = com.microsoft.MatMulNBits <K = 32, N = {width}, bits = 4, block_size = 32>
        ({data}, {result}_w, {result}_s)"""
    codes = np.random.default_rng(width).integers(0, 256, (width, 1, 16), np.uint8)
    return node, {f"{result}_w": codes, f"{result}_s": noise(width, 1, seed=width) / 9}


def write_model(folder):
    (first, first_weights), (last, last_weights) = product("qkv", "x", 64), product("logits", "both", 32)
    last_weights["logits_s"][-1] = 0  # so the answer does not end early
    inputs = """int64[b, s] input_ids, int64[b, t] attention_mask,
        float[b, 1, p, 16] past_0_key, float[b, 1, p, 16] past_0_value"""
    nodes = f"""x = Gather(table, input_ids) {first}
        count = ReduceSum <keepdims = 0> (attention_mask, axes) less = Sub(count, one)
        lasts = Cast <to = 6> (less) size = Shape(attention_mask) length = Gather(size, one)
        total = Cast <to = 6> (length)
        mixed, present_0_key, present_0_value = com.microsoft.GroupQueryAttention
            <num_heads = 2, kv_num_heads = 1> (qkv, , , past_0_key, past_0_value, lasts, total)
        both = Add(mixed, x) {last}"""
    weights = first_weights | last_weights | {"table": noise(32, 32), "axes": [1], "one": 1}
    model = contrib(inputs, nodes, ("logits", "present_0_key", "present_0_value"), **weights)
    for output, shape in zip(model.graph.output, [["b", "s", 32], *[["b", 1, "t", 16]] * 2], strict=True):
        output.CopyFrom(onnx.helper.make_tensor_value_info(output.name, onnx.TensorProto.FLOAT, shape))
    onnx.save(model, folder / "model.onnx")

    decoder = {"filename": "model.onnx", "head_size": 16, "hidden_size": 32, "num_hidden_layers": 1}
    decoder |= {"num_attention_heads": 2, "num_key_value_heads": 1}
    decoder["inputs"] = {"past_key_names": "past_%d_key", "past_value_names": "past_%d_value"}
    decoder["outputs"] = {"present_key_names": "present_%d_key", "present_value_names": "present_%d_value"}
    about = {"type": "llama", "vocab_size": 32, "context_length": 256, "eos_token_id": 31, "pad_token_id": 31}
    vocabulary = {token: i for i, token in enumerate(TOKENS)}
    files = {
        "genai_config": {
            "model": about | {"decoder": decoder},
            "search": {"past_present_share_buffer": True},
        },
        "tokenizer": {"model": {"type": "BPE", "vocab": vocabulary, "merges": []}, "added_tokens": []},
        "tokenizer_config": {
            "tokenizer_class": "GPT2Tokenizer",
            "chat_template": "{{ messages[0].content }}",
        }
        | dict.fromkeys(("bos_token", "eos_token", "unk_token"), "</s>"),
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content))


@pytest.mark.usefixtures("with_provider")
def test_genai_answers_as_it_does_alone(tmp_path):
    write_model(tmp_path)
    ours, theirs = (
        subprocess.run([sys.executable, *program, tmp_path, "hello"], capture_output=True, text=True)
        for program in ([EXAMPLE], ["-c", PLAIN])
    )
    assert (ours.returncode, theirs.returncode) == (0, 0), ours.stderr + theirs.stderr
    assert "runs all of" in ours.stderr
    assert len(ours.stdout) > 20
    assert ours.stdout == theirs.stdout
