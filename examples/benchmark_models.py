"""Times whole models of transformers, dense and accelerated. It downloads nothing.

    python examples/benchmark_models.py distilbert dense dense,int8 90 90,int8 --threads 1
    python examples/benchmark_models.py llama3-8b dense 50 70 --device cuda --rows 1 --compile

The models have the real ones' shapes, with random weights and uniformly random zeros. Embeddings
and the output head stay dense, as pruning tools leave them. A variant is `dense` or a percentage of
zeros, and may go on with `,int8` or `,keep-dense`. `dense,int8` is PyTorch's dynamic quantization,
which takes the output head too.
"""

import argparse
import gc
import json
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers
from transformers import DistilBertConfig, LlamaConfig

import sparseline.torch as slt


def llama(width: int, inner: int, layers: int, heads: int, kv_heads: int, **more: Any) -> Any:
    return LlamaConfig(
        hidden_size=width,
        intermediate_size=inner,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=kv_heads,
        **more,
    )


MODELS = {
    "distilbert": DistilBertConfig(),
    "smollm2-135m": llama(576, 1536, 30, 9, 3, vocab_size=49152, tie_word_embeddings=True),
    "llama3-8b": llama(4096, 14336, 32, 32, 8, vocab_size=128256),
    "tiny": llama(64, 128, 2, 4, 2, vocab_size=256),
}
Times = dict[str, float]


def now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter()


class FirstToken(transformers.LogitsProcessor):
    """Notes when the first token's scores are ready, and makes no later token wait."""

    at = 0.0

    def __call__(self, tokens: Any, scores: Any) -> Any:
        self.at = self.at or now()
        return scores


def build(zeros: float, options: argparse.Namespace) -> Any:
    torch.manual_seed(0)
    is_encoder = options.model == "distilbert"
    maker = transformers.AutoModel if is_encoder else transformers.AutoModelForCausalLM
    with torch.device(options.device):
        model = maker.from_config(MODELS[options.model], dtype=options.dtype)
    for layer in model.base_model.modules():
        if zeros and isinstance(layer, torch.nn.Linear):
            layer.weight.data[torch.rand_like(layer.weight, dtype=torch.float32) < zeros] = 0
    return model.eval()


def job_for(model: Any, options: argparse.Namespace) -> Callable[[], Times]:
    """One pass of an encoder, or one call of generate(). Its times are in milliseconds."""
    tokens = torch.randint(256, (options.batch, options.prompt), device=options.device)
    encoder = torch.compile(model) if options.compile and not model.can_generate() else model

    def encode() -> Times:
        start = now()
        encoder(tokens)
        return {"whole": 1e3 * (now() - start)}

    def generate() -> Times:
        first, start = FirstToken(), now()
        model.generate(
            tokens,
            attention_mask=torch.ones_like(tokens),
            do_sample=False,
            max_new_tokens=options.tokens,
            eos_token_id=None,
            logits_processor=[first],
            # With a static cache, transformers compiles the step for each token after the first.
            cache_implementation="static" if options.compile else None,
        )
        end = now()
        return {
            "whole": 1e3 * (end - start),
            "first token": 1e3 * (first.at - start),
            "each later": 1e3 * (end - first.at) / (options.tokens - 1),
        }

    return generate if model.can_generate() else encode


def prepare(variant: str, options: argparse.Namespace) -> tuple[Any, dict[str, float]]:
    zeros, *extras = variant.split(",")
    model = build(0 if zeros == "dense" else float(zeros) / 100, options)
    facts, start = {}, now()
    if zeros != "dense":
        slt.accelerate(
            model,
            rows=options.rows,
            keep_dense="keep-dense" in extras,
            quantize="int8" if "int8" in extras else None,
        )
        facts["accelerate s"] = now() - start
    elif "int8" in extras:
        torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}, inplace=True)
    quantized = [m.weight() for m in model.modules() if callable(getattr(m, "weight", None))]
    weights = (*model.parameters(), *sparse_layers(model), *quantized)
    return model, facts | {"weights GB": sum(weight.nbytes for weight in weights) / 1e9}


def sparse_layers(model: Any) -> list[slt.SparseLinear]:
    return [layer for layer in model.modules() if isinstance(layer, slt.SparseLinear)]


def timed(
    variant: str, model: Any, job: Callable[[], Times], options: argparse.Namespace
) -> dict[str, float]:
    """The medians of a job that has been warmed up, and on a GPU the most memory that it took."""
    if options.device == "cuda":
        torch.cuda.reset_peak_memory_stats()
    times = [job() for _ in range(options.runs)]
    result = {f"{name} ms": statistics.median(run[name] for run in times) for name in times[0]}
    if options.device == "cuda":
        # PyTorch counts a kept dense weight, and not a packed one.
        kept = "keep-dense" in variant
        packed = sum(layer.nbytes - kept * layer.weight.nbytes for layer in sparse_layers(model))
        result["peak GB"] = (torch.cuda.max_memory_allocated() + packed) / 1e9
    return result


@torch.no_grad()
def measure(variant: str, options: argparse.Namespace) -> dict[str, float]:
    model, facts = prepare(variant, options)
    job = job_for(model, options)
    job()
    job()
    return facts | timed(variant, model, job, options)


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("variants", nargs="+", help="speedups are over the first")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--dtype", help="the default is float32 on the CPU, and bfloat16 on CUDA")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rows", type=int, help="the hint for accelerate")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--prompt", type=int, default=128, help="tokens in each row of the batch")
    parser.add_argument("--tokens", type=int, default=128, help="to generate; at least 2")
    parser.add_argument("--runs", type=int, default=5, help="after two to warm up")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args(arguments)
    options.dtype = options.dtype or ("bfloat16" if options.device == "cuda" else "float32")
    for variant in options.variants:
        zeros, *extras = variant.split(",")
        if not (zeros == "dense" or zeros.isdecimal()) or set(extras) - {"int8", "keep-dense"}:
            parser.error(f"{variant} is no variant")
    if options.tokens < 2 or options.runs < 1:
        parser.error("there must be two tokens or more, and a run")
    return options


def main(options: argparse.Namespace) -> None:
    transformers.logging.set_verbosity_error()
    torch.set_num_threads(options.threads)
    baseline: dict[str, float] = {}
    for variant in options.variants:
        result = measure(variant, options)
        gc.collect()
        torch.cuda.empty_cache()
        baseline = baseline or result
        cells = [
            f"{name} {value:.4g}" + (f" ({baseline[name] / value:.2f}x)" if "ms" in name else "")
            for name, value in result.items()
        ]
        text = f"{variant}: {', '.join(cells)}"
        print(json.dumps({"variant": variant} | result) if options.json else text, flush=True)


if __name__ == "__main__":
    main(parse())
