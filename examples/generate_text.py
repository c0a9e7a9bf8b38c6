"""Continues a text with a decoder in ONNX form, such as onnxruntime-genai's builder writes.

    python examples/generate_text.py FOLDER "The capital of France is"

The model is a folder or a name on the Hugging Face hub. Needs tokenizers 1 and huggingface_hub.
"""

import argparse
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import qdialect as qd


def fetch(source, name):
    return str(Path(source, name)) if Path(source).is_dir() else hf_hub_download(source, name)


def generate(run, prompt, count):
    """Yields the likeliest next token, `count` times. The cache stays where it is."""
    logits, *shared = run.outputs
    cache = [np.zeros((1, c.shape[1], len(prompt) + count, c.shape[3]), c.dtype) for c in shared]
    seen, new = 0, prompt
    for _ in range(count):
        given = {
            "input_ids": np.int64([new]),
            "attention_mask": np.ones((1, seen + len(new)), np.int64),
            "position_ids": seen + np.arange(len(new))[None],
        }
        caches = iter(cache)
        inputs = [given[x.name] if x.name in given else next(caches) for x in run.inputs]
        scores = np.empty((1, len(new), logits.shape[2]), logits.dtype)
        run(*inputs, out=(scores, *cache))
        seen, new = seen + len(new), [int(scores[0, -1].argmax())]
        yield new[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", help="a folder, or a name on the hub")
    parser.add_argument("prompt")
    parser.add_argument("--file", default="model.onnx", help="default: %(default)s")
    parser.add_argument("--tokenizer", help="where tokenizer.json is, if not with the model")
    parser.add_argument("--tokens", type=int, default=40, help="default: %(default)s")
    parser.add_argument("--threads", type=int, default=1)
    options = parser.parse_args()

    vocabulary = fetch(options.tokenizer or options.model, "tokenizer.json")
    tokenizer = Tokenizer.from_file(vocabulary).compile()
    if not (prompt := tokenizer.encode(options.prompt).ids):
        parser.error("the prompt is empty")
    module = qd.load(fetch(options.model, options.file), share_cache=True)
    run = qd.compile(module, threads=options.threads)
    print(tokenizer.decode([*prompt, *generate(run, prompt, options.tokens)]))


if __name__ == "__main__":
    main()
