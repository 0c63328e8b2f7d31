"""Answers a question with ONNX Runtime GenAI, through graph_tune: chat.py MODEL_FOLDER QUESTION"""

import json
import sys

import graph_tune.provider
import onnxruntime_genai as og

MOST_TOKENS = 200

folder, question = sys.argv[1:]
model = og.Model(graph_tune.provider.genai_config(folder, prints_status=True))

tokenizer = og.Tokenizer(model)
messages = json.dumps([{"role": "user", "content": question}])
prompt = tokenizer.encode(tokenizer.apply_chat_template(messages, add_generation_prompt=True))
settings = og.GeneratorParams(model)
settings.set_search_options(max_length=len(prompt) + MOST_TOKENS)
generator = og.Generator(model, settings)
generator.append_tokens(prompt)
while not generator.is_done():
    generator.generate_next_token()
print(tokenizer.decode(generator.get_sequence(0)[len(prompt) :]))
