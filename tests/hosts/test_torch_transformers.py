"""Models of transformers: many architectures at small sizes, and three real ones."""

import copy
import json
import re
import runpy
import sys
from pathlib import Path

import accelerate
import huggingface_hub
import pytest
import torch
import transformers
from pruning import PATTERNS, expect_close, expect_same_state, prune, sparse_names

import sparseline.torch as slt

ROOT = Path(__file__).resolve().parents[2]
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4, "vocab_size": 64}
WIDE = {**SIZES, "intermediate_size": 48}
DECODER = {**WIDE, "num_key_value_heads": 2, "head_dim": 8, "pad_token_id": 0}
SEQ2SEQ = {"d_model": 32, "vocab_size": 64, "decoder_start_token_id": 0}
BART = {
    f"{side}_{size}": 4
    for side in ("encoder", "decoder")
    for size in ("ffn_dim", "attention_heads")
}
ARCHITECTURES = {
    "LlamaForCausalLM": DECODER,
    "Qwen3ForCausalLM": {**DECODER, "tie_word_embeddings": True},
    "Gemma2ForCausalLM": DECODER,
    "Phi3ForCausalLM": DECODER,
    "MixtralForCausalLM": {**DECODER, "num_local_experts": 4},
    "GPT2LMHeadModel": SIZES,
    "GPTNeoXForCausalLM": WIDE,
    "OPTForCausalLM": {**SIZES, "ffn_dim": 48, "word_embed_proj_dim": 16},
    "BloomForCausalLM": SIZES,
    "MambaForCausalLM": {"hidden_size": 32, "num_hidden_layers": 2, "vocab_size": 64},
    "BertForMaskedLM": WIDE,
    "AlbertForMaskedLM": WIDE,
    "T5ForConditionalGeneration": {**SEQ2SEQ, "d_ff": 48, "d_kv": 8, "num_layers": 1},
    "BartForConditionalGeneration": {**SEQ2SEQ, **BART, "encoder_layers": 1, "decoder_layers": 1},
    "ViTForImageClassification": {**WIDE, "image_size": 8, "patch_size": 4},
}
REAL = {
    "distilbert/distilbert-base-uncased": transformers.AutoModelForMaskedLM,
    "openai-community/gpt2": transformers.AutoModelForCausalLM,
    "HuggingFaceTB/SmolLM2-135M-Instruct": transformers.AutoModelForCausalLM,
}


def small(name):
    torch.manual_seed(0)
    kind = getattr(transformers, name)
    return kind(kind.config_class(**ARCHITECTURES[name])).eval()


def inputs_for(model):
    if model.main_input_name == "pixel_values":
        return {"pixel_values": torch.linspace(-1, 1, 384, device=model.device).view(2, 3, 8, 8)}
    tokens = torch.arange(3, 17, device=model.device).view(2, 7)
    names = ["input_ids", "decoder_input_ids"][: 1 + model.config.is_encoder_decoder]
    return dict.fromkeys(names, tokens)


@torch.no_grad()
def logits_of(model):
    return model(**inputs_for(model)).logits


def fetched(name):
    try:
        huggingface_hub.hf_hub_download(name, "model.safetensors")
    except OSError as error:
        pytest.skip(f"{name} cannot be fetched: {error}")
    return name


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_an_architecture_is_accelerated_saved_and_loaded(name, where, tmp_path):
    dense = prune(small(name)).to(where)
    expected = logits_of(dense)
    sparse = slt.accelerate(copy.deepcopy(dense))
    assert len(sparse_names(sparse)) >= 2
    expect_close(logits_of(sparse), expected, 1e-4)

    sparse.save_pretrained(tmp_path, max_shard_size="20KB")
    reloaded = type(dense).from_pretrained(tmp_path)
    expect_same_state(reloaded.state_dict(), dense.state_dict())

    slt.save(sparse, tmp_path / "sparse.safetensors")
    # transformers fuses experts as it reads them, which load does not.
    for path in [tmp_path / "sparse.safetensors", tmp_path][: 1 if "Mixtral" in name else 2]:
        with torch.device("meta"):
            skeleton = type(dense)(dense.config)
        assert sparse_names(slt.load(skeleton, path, where)) == sparse_names(sparse)
        assert torch.equal(logits_of(skeleton), logits_of(sparse))
    assert torch.equal(logits_of(slt.restore(sparse)), expected)


def test_fills_a_skeleton_from_init_empty_weights(tmp_path):
    dense = prune(small("Qwen3ForCausalLM"))
    dense.save_pretrained(tmp_path)
    with accelerate.init_empty_weights():
        skeleton = type(dense)(dense.config)
    expect_close(logits_of(slt.load(skeleton, tmp_path)), logits_of(dense))
    assert skeleton.lm_head.weight is skeleton.model.embed_tokens.weight


def test_lets_go_of_the_file_that_from_pretrained_maps(tmp_path):
    dense = prune(small("LlamaForCausalLM"))
    dense.save_pretrained(tmp_path)
    model = type(dense).from_pretrained(tmp_path)
    expect_close(logits_of(slt.accelerate(model)), logits_of(dense))
    assert str(tmp_path) not in Path("/proc/self/maps").read_text()


def test_from_pretrained_refuses_sparselines_own_file(tmp_path):
    model = slt.accelerate(prune(small("LlamaForCausalLM")))
    model.config.save_pretrained(tmp_path)
    slt.save(model, tmp_path / "model.safetensors")
    with pytest.raises((RuntimeError, OSError, ValueError)):
        type(model).from_pretrained(tmp_path)


def test_lists_fused_experts():
    model = prune(small("MixtralForCausalLM"))
    model.model.layers[0].mlp.experts.down_proj.data[..., ::2] = 0
    line = r"layers.0.mlp.experts.down_proj +4 x 32 x 48 +50.0% .* MixtralExperts is not"
    assert re.search(line, slt.summary(slt.accelerate(model)))


@pytest.mark.parametrize("cache", [None, "static"])
def test_generates_the_dense_models_tokens(where, cache):
    dense = prune(small("LlamaForCausalLM")).to(where)
    options = {**inputs_for(dense), "do_sample": False, "max_new_tokens": 8}
    sparse = slt.accelerate(copy.deepcopy(dense), rows=1)
    found = sparse.generate(**options, cache_implementation=cache)
    assert torch.equal(found, dense.generate(**options))


@pytest.mark.parametrize("name", ["GPT2LMHeadModel", "T5ForConditionalGeneration"])
@torch.no_grad()
def test_a_whole_model_compiles_with_no_dense_weight(name, monkeypatch):
    model = prune(small(name))
    expected = logits_of(model)
    compiled = torch.compile(slt.accelerate(model), fullgraph=True, backend="aot_eager")
    monkeypatch.delattr(slt._packed.PackedWeight, "matrix")
    expect_close(compiled(**inputs_for(model), use_cache=False).logits, expected)


@pytest.mark.parametrize("name", REAL)
@torch.no_grad()
def test_a_real_model_gives_the_dense_logits_however_it_was_pruned(name):
    tokenizer = transformers.AutoTokenizer.from_pretrained(fetched(name))
    tokens = tokenizer(
        "The quick brown fox jumps over the lazy dog.", return_tensors="pt"
    ).input_ids
    model = REAL[name].from_pretrained(name, dtype=torch.float32)
    [blocks] = [m for m in model.modules() if isinstance(m, torch.nn.ModuleList)]
    for block, pattern in zip(blocks[-3:], PATTERNS, strict=True):
        prune(block, pattern, 0.6)
    expected = model(tokens).logits
    assert len(sparse_names(slt.accelerate(model))) >= 12
    expect_close(model(tokens).logits, expected, 1e-4)


@pytest.mark.filterwarnings("ignore:no layer was packed", "ignore:the model has no place")
@pytest.mark.parametrize("name", REAL)
def test_loads_a_checkpoint_as_it_was_published(name):
    expected = REAL[name].from_pretrained(fetched(name))
    with torch.device("meta"):
        skeleton = REAL[name].from_config(expected.config)
    loaded = slt.load(skeleton, huggingface_hub.hf_hub_download(name, "model.safetensors"))
    expect_same_state(loaded.state_dict(), expected.state_dict())
    expect_close(logits_of(loaded), logits_of(expected))


def test_the_walkthrough_runs_word_for_word(tmp_path, monkeypatch, capsys):
    fetched("distilbert/distilbert-base-uncased")
    page = (ROOT / "docs/pytorch.md").read_text()
    walkthrough = page.split("\n## From a pruned model to a faster one\n")[1].split("\n## ")[0]
    monkeypatch.chdir(tmp_path)
    exec("".join(re.findall(r"```python\n(.*?)```", walkthrough, re.DOTALL)), {})
    printed = capsys.readouterr().out
    promised = re.findall(r"# Prints: (.*)", walkthrough)
    assert len(promised) >= 3
    assert [line for line in promised if line not in printed] == []


def run_example(name, arguments, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
    return capsys.readouterr().out


def test_the_example_shows_what_moved(tmp_path, monkeypatch, capsys):
    tokenizer = transformers.AutoTokenizer.from_pretrained(fetched("openai-community/gpt2"))
    tokenizer.save_pretrained(tmp_path)
    config = transformers.GPT2Config(**SIZES | {"vocab_size": len(tokenizer)})
    transformers.GPT2LMHeadModel(config).save_pretrained(tmp_path)
    printed = run_example("prune_transformer.py", [str(tmp_path)], monkeypatch, capsys)
    by_pruning, by_packing = map(float, re.findall(r"moved by (\S+)", printed))
    assert by_packing < 1e-5 < 1e-3 < by_pruning
    assert "8 of 9 layers are packed" in printed


def test_the_benchmark_runs(monkeypatch, capsys):
    arguments = ["tiny", "dense", "90", "90,int8", "--tokens", "3", "--runs", "1", "--json"]
    printed = run_example("benchmark_models.py", arguments, monkeypatch, capsys)
    dense, sparse, int8 = map(json.loads, printed.splitlines())
    assert int8["weights GB"] < dense["weights GB"] > sparse["weights GB"]
    assert 0 < sparse["first token ms"] < sparse["whole ms"]
