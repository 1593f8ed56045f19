"""Uses all of sparseline.torch as it was first released. Later versions must pass it unchanged."""

import torch
from torch import nn

import sparseline
import sparseline.torch as slt

WEIGHT = torch.tensor([[127.0, 0, 0, -3], [0, 0, 127, 0]])
BIAS = torch.tensor([0.5, -1])
X = torch.tensor([[1.0, 0, 127, 2]])
Y = torch.tensor([[121.5, 16128]])


def dense():
    model = nn.Sequential(nn.Linear(4, 2))
    model.load_state_dict({"0.weight": WEIGHT, "0.bias": BIAS})
    return model


def use(path):
    """The path is free for a file."""
    options = {"device": "cpu", "rows": 1, "keep_dense": True, "quantize": "int8"}
    model = dense()
    assert slt.accelerate(model) is model
    assert isinstance(slt.summary(model), str)
    slt.save(model, path)
    slt.save(model=model, path=str(path))
    for layer in [
        model[0],
        slt.accelerate(dense(), *options.values())[0],
        slt.accelerate(model=dense(), **options)[0],
        slt.load(dense().to("meta"), path)[0],
        slt.load(dense().to("meta"), str(path), "cpu")[0],
        slt.load(skeleton=dense(), path=path, **options)[0],
        slt.SparseLinear(WEIGHT, BIAS, *options.values()),
        slt.SparseLinear(weight=WEIGHT, bias=BIAS, **options),
    ]:
        assert isinstance(layer, slt.SparseLinear)
        assert (layer.in_features, layer.out_features) == (4, 2)
        assert layer.nbytes > 0
        assert torch.equal(layer.weight, WEIGHT)
        assert list(layer.state_dict()) == ["weight", "bias"]
        torch.testing.assert_close(layer(X), Y, rtol=1e-2, atol=0)
    assert slt.restore(model=model) is model
    assert type(model[0]) is nn.Linear
    assert isinstance(slt.summary(model=model), str)

    for layer in [
        sparseline.Linear(WEIGHT, BIAS, "cpu", 1, "int8"),
        sparseline.Linear(WEIGHT, BIAS, quantize=None),
    ]:
        torch.testing.assert_close(layer(X), Y, rtol=1e-2, atol=0)
