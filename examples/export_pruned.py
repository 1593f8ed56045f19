"""Prunes a Hugging Face transformer, and writes it as ONNX in fp32 and in int8.

    export_pruned.py distilbert/distilbert-base-uncased FOLDER --zeros 0.7 0.9

Nothing is retrained, so the models serve to measure speed, and not accuracy. The exporter and the
quantizer keep their default settings. The inputs' axes are named batch and tokens.
"""

import argparse
import copy
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
import transformers
from onnxruntime import quantization

INPUTS = ["input_ids", "attention_mask"]
TEXT = "A pruned network skips most of its weights, and reads this sentence all the same. " * 8


def layers_of(model: Any) -> Iterator[tuple[Any, Any]]:
    """Each fully connected layer, with a view of its weight as [outputs][inputs]."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear):
            yield layer, layer.weight.data
        elif isinstance(layer, transformers.pytorch_utils.Conv1D):
            yield layer, layer.weight.data.T


def prune_globally(model: Any, zeros: float, _tokens: Any) -> None:
    """The smallest weights of the whole model, which leaves uneven rows and layers."""
    weights = [weight for _, weight in layers_of(model)]
    threshold = np.quantile(torch.cat([w.abs().flatten()[::7] for w in weights]).numpy(), zeros)
    for weight in weights:
        weight[weight.abs() < threshold] = 0


def prune_as_wanda(model: Any, zeros: float, tokens: Any) -> None:
    """The same count in every row, by a weight's size times that of its input."""

    def prune(layer: Any, inputs: Any) -> None:
        weight = weights[layer]
        score = weight.abs() * inputs[0].flatten(0, -2).norm(dim=0)
        weight.scatter_(1, score.topk(round(zeros * score.shape[1]), largest=False).indices, 0)

    weights = dict(layers_of(model))
    hooks = [layer.register_forward_pre_hook(prune) for layer in weights]
    with torch.no_grad():
        model(tokens)
    for hook in hooks:
        hook.remove()


def prune_two_of_four(model: Any, _zeros: float, _tokens: Any) -> None:
    for _, weight in layers_of(model):
        groups = weight.abs().reshape(-1, 4)
        mask = torch.ones_like(groups).scatter_(1, groups.topk(2, largest=False).indices, 0)
        weight.mul_(mask.reshape(weight.shape))


PATTERNS = {"global": prune_globally, "wanda": prune_as_wanda, "2:4": prune_two_of_four}


class HiddenStates(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Any, attention_mask: Any) -> Any:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def export(model: Any, tokens: Any, path: Path, dynamo: bool = True) -> None:
    model.config.use_cache = False
    # An axis of one would be taken for fixed.
    example = tokens.repeat(2, 1), torch.ones_like(tokens).repeat(2, 1)
    axes = {name: {0: "batch", 1: "tokens"} for name in INPUTS}
    how: dict[str, Any] = {"dynamic_shapes" if dynamo else "dynamic_axes": axes}
    wrapped = HiddenStates(model).eval()
    torch.onnx.export(
        wrapped, example, path, input_names=INPUTS, dynamo=dynamo, verbose=False, **how
    )


def quantize(path: Path, form: str, tokens: Any) -> Path:
    quantized = path.with_stem(f"{path.stem}-{form}")
    if form == "dynamic":
        quantization.quantize_dynamic(path, quantized)
    else:
        feeds = iter([{"input_ids": tokens.numpy(), "attention_mask": np.ones(tokens.shape, int)}])
        reader = SimpleNamespace(get_next=lambda: next(feeds, None))
        quantization.quantize_static(path, quantized, reader)
    return quantized


def load(name: str, random_weights: bool = False, **config: Any) -> tuple[Any, Any]:
    """The model, and 128 tokens for it."""
    if random_weights:
        torch.manual_seed(0)
        shape = transformers.AutoConfig.from_pretrained(name, **config)
        model = transformers.AutoModel.from_config(shape).eval()
        for vector in (p.data for p in model.parameters() if p.ndim == 1):
            vector += 0.02 * torch.randn_like(vector)  # An optimizer might drop biases of zero.
        return model, torch.randint(shape.vocab_size, (1, 128))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokens = tokenizer(TEXT, return_tensors="pt", truncation=True, max_length=128)["input_ids"]
    return transformers.AutoModel.from_pretrained(name, **config).eval(), tokens


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("model", help="a name on huggingface.co, or a folder")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--zeros", type=float, nargs="+", default=[0.9])
    parser.add_argument("--pattern", choices=PATTERNS, default="global")
    parser.add_argument("--int8", choices=["dynamic", "qdq"], nargs="*", default=["dynamic"])
    parser.add_argument("--random-weights", action="store_true", help="needs only config.json")
    given = parser.parse_args()
    dense, tokens = load(given.model, given.random_weights)
    given.folder.mkdir(parents=True, exist_ok=True)
    for zeros in [0.5] if given.pattern == "2:4" else given.zeros:
        model = copy.deepcopy(dense)
        PATTERNS[given.pattern](model, zeros, tokens)
        path = given.folder / f"{Path(given.model).name}-{round(100 * zeros)}.onnx"
        export(model, tokens, path)
        print(path, *(quantize(path, form, tokens) for form in given.int8), sep="\n")


if __name__ == "__main__":
    main()
