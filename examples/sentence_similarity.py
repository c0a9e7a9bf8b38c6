"""Quantizes a float sentence encoder, and prints how similar each sentence is to the first.

    python examples/sentence_similarity.py "A man plays guitar" "Someone makes music" "It rains"

The model is a folder or a name on the Hugging Face hub. Needs tokenizers 1 and huggingface_hub.
"""

import argparse
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer

import qdialect as qd


def fetch(source, name):
    return str(Path(source, name)) if Path(source).is_dir() else hf_hub_download(source, name)


def embed(run, encodings):
    """A unit vector for each sentence: the mean over its tokens of what the encoder gives."""
    given = {
        "input_ids": np.int64([each.ids for each in encodings]),
        "attention_mask": np.int64([each.attention_mask for each in encodings]),
        "token_type_ids": np.int64([each.type_ids for each in encodings]),
    }
    tokens = run(*(given[info.name] for info in run.inputs))
    sums = (tokens * given["attention_mask"][..., None]).sum(1)
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sentences", nargs="+")
    parser.add_argument("--model", default="Xenova/all-MiniLM-L6-v2", help="default: %(default)s")
    parser.add_argument("--file", default="onnx/model.onnx", help="default: %(default)s")
    parser.add_argument("--weight-bits", type=int, default=8, help="default: %(default)s")
    parser.add_argument("--block-size", type=int, help="default: one scale for each channel")
    options = parser.parse_args()

    module = qd.quantize(
        qd.load(fetch(options.model, options.file)),
        calibration=[],  # Dynamic activations get their scales at each call.
        activations="dynamic",
        weight_bits=options.weight_bits,
        block_size=options.block_size,
    )
    tokenizer = Tokenizer.from_file(fetch(options.model, "tokenizer.json")).compile()
    vectors = embed(
        qd.compile(module), tokenizer.encode_batch(options.sentences, padding=Padding())
    )
    for sentence, similarity in zip(options.sentences, vectors @ vectors[0]):
        print(f"{similarity:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
