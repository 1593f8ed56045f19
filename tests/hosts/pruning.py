"""Pruned models for the tests of sparseline.torch."""

import torch
from torch import nn

import sparseline.torch as slt

TYPES = [torch.float32, torch.bfloat16, torch.float16]
PATTERNS = ["magnitude", "rows", "2:4"]


def mask_for(weight, pattern="magnitude", zeros=0.7):
    """For [outputs][inputs]. By rows, as Wanda prunes, each output keeps as many."""
    size = weight.detach().abs().float()
    if pattern == "2:4":
        groups, zeros = size.reshape(-1, 4), 0.5
    else:
        groups = size.reshape(1, -1) if pattern == "magnitude" else size
    count = round(zeros * groups.shape[1])
    order = groups.cpu().numpy().argpartition(max(0, count - 1))
    smallest = torch.from_numpy(order[:, :count]).to(weight.device)
    return torch.ones_like(groups, dtype=torch.bool).scatter(1, smallest, False).view(weight.shape)


def prune(model, pattern="magnitude", zeros=0.7):
    """By multiplying, which leaves zeros of both signs."""
    for layer in model.modules():
        if isinstance(layer, nn.Linear) or type(layer).__name__ == "Conv1D":
            weight = layer.weight.data if isinstance(layer, nn.Linear) else layer.weight.data.T
            weight *= mask_for(weight, pattern, zeros)
    return model


def mlp(dtype=torch.float32, device="cpu", seed=0):
    torch.manual_seed(seed)
    layers = nn.Linear(70, 130), nn.GELU(), nn.LayerNorm(130), nn.Linear(130, 9, bias=False)
    return prune(nn.Sequential(*layers)).to(device, dtype)


def rows(*shape, dtype=torch.float32, device="cpu", width=70):
    values = torch.randn(*shape, width, generator=torch.Generator().manual_seed(1))
    return values.to(device, dtype)


def sparse_names(model):
    return [name for name, m in model.named_modules() if isinstance(m, slt.SparseLinear)]


def note_on(model, name):
    """Its line in the summary."""
    [line] = [line for line in slt.summary(model).splitlines() if line.split()[0] == name]
    return line


def expect_close(found, expected, share=None):
    """To within a share of the largest output, which by default is a few roundings."""
    assert (found.dtype, found.device) == (expected.dtype, expected.device)
    share = share or {torch.bfloat16: 2e-2, torch.float16: 3e-3}.get(expected.dtype, 2e-5)
    largest = expected.abs().max().item() if expected.numel() else 0
    torch.testing.assert_close(found, expected, rtol=0, atol=share * largest)


def expect_same_state(found, expected):
    assert list(found) == list(expected)
    for name, tensor in expected.items():
        assert found[name].dtype == tensor.dtype, name
        assert torch.equal(found[name].cpu(), tensor.cpu()), name
