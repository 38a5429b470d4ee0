"""Generates text with SmolLM2-135M: it must be eager PyTorch's, and need no compiling after a few tokens."""

import argparse
import sys
import time
from statistics import median

import numpy as np
import torch
import transformers

from benchmarks import peers
from benchmarks.models.networks import SMOLLM

_QUESTION = [{"role": "user", "content": "Why do compilers cut matrix products into tiles?"}]


class Clock(transformers.LogitsProcessor):
    """Notes when each token is ready, and how many graphs had been compiled by then."""

    def __init__(self):
        self.times, self.graphs = [], []

    def __call__(self, tokens, scores):
        self.times.append(time.perf_counter())
        self.graphs.append(torch._dynamo.utils.counters["aot_autograd"]["total"])
        return scores


def generate(model, prompt, count, cache):
    clock = Clock()
    settings = {"do_sample": False, "min_new_tokens": count, "max_new_tokens": count, "disable_compile": True}
    tokens = model.generate(**prompt, **settings, cache_implementation=cache, logits_processor=[clock])
    return tokens.tolist(), clock


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--caches", nargs="+", choices=["dynamic", "static"], default=["dynamic", "static"])
    parser.add_argument("--tokens", type=int, default=40)
    parser.add_argument("--freezing", action="store_true")
    options = parser.parse_args()
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM)
    prompt = tokenizer.apply_chat_template(_QUESTION, add_generation_prompt=True, return_tensors="pt")
    headings = "Eager, tokens/s", "Tilery, tokens/s", "Ratio", "First text, s", "Last token that compiles"
    peers.print_headings("Cache", *headings)
    for cache in options.caches:
        torch._dynamo.reset()
        eager, ours = (
            transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype="float32") for _ in "ab"
        )
        ours.forward = peers.compiled(ours.forward, "Tilery", freezing=options.freezing)
        started = time.perf_counter()
        text, clock = generate(ours, prompt, options.tokens, cache)
        first_text, last_compiled = time.perf_counter() - started, clock.graphs.index(clock.graphs[-1]) + 1
        rates = {eager: 0, ours: 0}
        for model in [eager, ours] * 3:
            again, clock = generate(model, prompt, options.tokens, cache)
            if again != text:
                sys.exit(f"the texts differ:\n{tokenizer.decode(again[0])}\n{tokenizer.decode(text[0])}")
            rates[model] = max(rates[model], 1 / median(np.diff(clock.times)))
        figures = f"{rates[eager]:.1f}", f"{rates[ours]:.1f}", f"{rates[ours] / rates[eager]:.2f}"
        peers.print_row(cache, *figures, f"{first_text:.0f}", last_compiled)


if __name__ == "__main__":
    main()
