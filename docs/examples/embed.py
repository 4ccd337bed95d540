"""Embeds sentences with MiniLM, and ranks them by how near they are to a question.

It is written for ONNX Runtime. Only the import of `onnxruntime` makes it run on mxdnn.
It needs `pip install onnx huggingface_hub "tokenizers>=1"`.
"""

import argparse
import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Padding, Tokenizer, Truncation

import mxdnn.ort as onnxruntime

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MOST_TOKENS = 256

QUESTION = "How do I make my program run faster?"
SENTENCES = [
    "Knead the dough, and let it rise overnight.",
    "Profile the code first, then optimise the slowest part.",
    "The night train to Vienna leaves at ten.",
    "Regular interval training improves a runner's pace.",
]


class Embedder:
    def __init__(self) -> None:
        self.session = onnxruntime.InferenceSession(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
        tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
        tokenizer.truncation = Truncation(max_length=MOST_TOKENS)
        tokenizer.padding = Padding()  # to the longest of each batch
        self.tokenizer = tokenizer.compile()

    def __call__(self, sentences: list[str]) -> np.ndarray:
        """A unit vector for each sentence: the mean over its tokens."""
        encodings = self.tokenizer.encode_batch(sentences)
        ids = np.array([encoding.ids for encoding in encodings], np.int64)
        mask = np.array([encoding.attention_mask for encoding in encodings], np.int64)
        feed = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        (tokens,) = self.session.run(["last_hidden_state"], feed)
        sums = tokens.sum(axis=1, where=mask[..., None] == 1)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question", nargs="?", default=QUESTION)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    options = parser.parse_args(arguments)
    try:
        embed = Embedder()
    except OSError as error:
        sys.exit(f"Cannot download {REPOSITORY} from Hugging Face: {error}")

    question, *sentences = embed([options.question, *options.sentences])
    print(options.question)
    for similarity, text in sorted(zip(sentences @ question, options.sentences), reverse=True):
        print(f"{similarity:7.3f}  {text}")


if __name__ == "__main__":
    main()
