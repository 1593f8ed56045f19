"""Prunes a real model from Hugging Face, accelerates it, and shows what that gains and costs.

    python examples/prune_transformer.py
    python examples/prune_transformer.py openai-community/gpt2 --zeros 0.7 --quantize int8

Pruning by magnitude with no training afterwards is the crudest way, and it shows in the outputs.
"""

import argparse
import statistics
import time
from typing import Any

import torch
import transformers
from transformers.pytorch_utils import Conv1D

import sparseline.torch as slt

TEXT = (
    "The lighthouse keeper climbed the stairs every evening before dark. He cleaned the lens, "
    "filled the lamp with oil, and wrote the weather in a book that nobody else had ever read. "
    "When the supply boat came in spring, it brought flour, letters and news from the city, and it "
    "took away the list of things that had broken during the long winter."
)


def prune_by_magnitude(model: Any, zeros: float) -> None:
    """The output head is left dense, since it is often the embedding too."""
    for layer in model.base_model.modules():
        if isinstance(layer, torch.nn.Linear | Conv1D):
            weight = layer.weight.data
            smallest = weight.abs().flatten().topk(int(zeros * weight.numel()), largest=False)
            weight.view(-1)[smallest.indices] = 0


@torch.no_grad()
def run(name: str, model: Any, tokens: Any, before: Any = None) -> Any:
    seconds = []
    for _ in range(6):
        start = time.perf_counter()
        logits = model(tokens).logits
        logits.sum().item()  # Waits for a GPU.
        seconds.append(time.perf_counter() - start)
    layers = [layer for layer in model.modules() if isinstance(layer, slt.SparseLinear)]
    size = sum(weight.nbytes for weight in (*model.parameters(), *layers))
    line = f"{name:12} {1e3 * statistics.median(seconds[1:]):7.1f} ms {size / 1e6:6.0f} MB"
    if before is not None:
        moved = (logits - before).float().norm() / before.float().norm()
        same = (logits.argmax(-1) == before.argmax(-1)).float().mean()
        line += f"   logits moved by {moved:.1e} of their size; {same:.0%} of top tokens stayed"
    print(line)
    return logits


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", nargs="?", default="distilbert/distilbert-base-uncased")
    parser.add_argument("--zeros", type=float, default=0.5)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--quantize", choices=["int8"])
    options = parser.parse_args()

    architectures = transformers.AutoConfig.from_pretrained(options.model).architectures
    kind = getattr(transformers, architectures[0])
    model = kind.from_pretrained(options.model, dtype=options.dtype).to(options.device)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.model)
    tokens = tokenizer(TEXT, return_tensors="pt").input_ids.to(options.device)

    print(
        f"{tokens.numel()} tokens. Each line's outputs are compared with those of the line above."
    )
    original = run("original", model, tokens)
    prune_by_magnitude(model, options.zeros)
    pruned = run("pruned", model, tokens, original)
    slt.accelerate(model, rows=tokens.numel(), quantize=options.quantize)
    run("accelerated", model, tokens, pruned)
    print(slt.summary(model).splitlines()[-1])


if __name__ == "__main__":
    main()
