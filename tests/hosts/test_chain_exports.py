"""Chains as today's PyTorch and scikit-learn export them, with their default settings."""

import numpy as np
import onnx
import onnxruntime
import pytest
import skl2onnx
import torch
import torch.nn.functional as F
from sklearn import decomposition, linear_model, neural_network, pipeline, preprocessing
from torch import nn
from torch.nn.utils import prune

from sparseline import InputError, Network

pytestmark = pytest.mark.filterwarnings("ignore")

WIDTH = 600  # The exporter folds the masks of small layers only.


class Images(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.tensor([0.4, 0.5, 0.6]).view(1, 3, 1, 1))
        self.fc1, self.norm, self.fc2 = (
            nn.Linear(768, WIDTH),
            nn.BatchNorm1d(WIDTH),
            nn.Linear(WIDTH, 10),
        )

    def forward(self, x):
        x = ((x.float() - self.mean) / 0.25).view(x.size(0), -1)
        x = F.dropout(self.norm(F.relu(self.fc1(x))), 0.2, self.training)
        return F.log_softmax(self.fc2(x), dim=1)


class Masked(nn.Linear):
    def __init__(self, inputs, outputs):
        super().__init__(inputs, outputs)
        self.register_buffer("keep", torch.rand(outputs, inputs) > 0.9)

    def forward(self, x):
        return (self.weight.masked_fill(~self.keep, 0) @ x.T).T + self.bias


def activations():
    between = [nn.Tanh(), nn.Sigmoid(), nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.LeakyReLU(0.2)]
    between += [nn.ELU(0.5), nn.SELU(), nn.PReLU(), nn.ReLU6(), nn.Hardsigmoid()]
    return nn.Sequential(*(part for one in between for part in (nn.Linear(48, 48), one)))


def classifier():
    hidden = [nn.Linear(784, WIDTH), nn.BatchNorm1d(WIDTH), nn.ReLU(), nn.Dropout()]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(WIDTH, 10), nn.Softmax(1))


MODELS = {  # How to make it, the shape of a sample, and its layers.
    "plain": (
        lambda: nn.Sequential(nn.Flatten(), nn.Linear(784, WIDTH), nn.ReLU(), nn.Linear(WIDTH, 10)),
        (1, 28, 28),
        2,
    ),
    "classifier": (classifier, (28, 28), 2),
    "images": (Images, (3, 16, 16), 2),
    "sequences": (
        lambda: nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.GELU(), nn.Linear(WIDTH, 9)),
        (4, WIDTH),
        2,
    ),
    "weights on the left": (
        lambda: nn.Sequential(Masked(WIDTH, WIDTH), nn.SiLU(), Masked(WIDTH, 5)),
        (WIDTH,),
        2,
    ),
    "activations": (activations, (48,), 11),
}


def trained(make):
    torch.manual_seed(0)
    model = make().eval()
    for module in model.modules():
        if type(module) is nn.Linear:
            module.weight.data *= 6
            prune.random_unstructured(module, "weight", 0.9)
        if isinstance(module, nn.BatchNorm1d):
            for values in [module.running_mean, module.running_var, module.weight, module.bias]:
                values.data.uniform_(0.5, 1.5)
    return model


def edges_of(model):
    masks = (mask for name, mask in model.named_buffers() if name.endswith(("_mask", "keep")))
    return sum(int(mask.sum()) for mask in masks)


def expect_as_model(network, model, x, layers):
    assert (network.layers, network.edges) == (layers, edges_of(model))
    torch.testing.assert_close(network(x), model(x).detach(), rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize("name", MODELS)
def test_the_default_export_and_what_onnx_runtime_makes_of_it(tmp_path, name):
    make, sample, layers = MODELS[name]
    model, x = trained(make), torch.randn(5, *sample)
    torch.onnx.export(model, (x,), tmp_path / "m.onnx")
    if name == "plain":
        assert "Mul" in {node.op_type for node in onnx.load(tmp_path / "m.onnx").graph.node}
    expect_as_model(Network.load(tmp_path / "m.onnx"), model, torch.cat([x, 2 * x]), layers)

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(tmp_path / "fused.onnx")
    onnxruntime.InferenceSession(tmp_path / "m.onnx", options)
    expect_as_model(Network.load(tmp_path / "fused.onnx"), model, x, layers)


@pytest.mark.parametrize("name", ["images", "sequences"])
def test_an_export_for_any_number_of_rows(tmp_path, name):
    make, sample, layers = MODELS[name]
    model, x = trained(make), torch.randn(5, *sample)
    any_rows = [{0: torch.export.Dim("rows")}]
    torch.onnx.export(model, (x,), tmp_path / "m.onnx", dynamic_shapes=any_rows)
    expect_as_model(Network.load(tmp_path / "m.onnx"), model, x[:3], layers)


@pytest.mark.parametrize("name", MODELS)
def test_the_older_exporter(tmp_path, name):
    make, sample, layers = MODELS[name]
    model, x = trained(make), torch.randn(5, *sample)
    any_rows = {"input_names": ["x"], "dynamic_axes": {"x": [0]}}
    torch.onnx.export(model, (x,), tmp_path / "m.onnx", dynamo=False, opset_version=14, **any_rows)
    expect_as_model(Network.load(tmp_path / "m.onnx"), model, x[:3], layers)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "images"])
def test_from_torch(name):
    make, sample, layers = MODELS[name]
    model = trained(make)
    expect_as_model(Network.from_torch(model), model, torch.randn(5, *sample), layers)


def test_from_torch_does_not_guess_where_the_channels_are():
    with pytest.raises(InputError, match=r"the shape \(1, 3, 1, 1\).*export the model to ONNX"):
        Network.from_torch(Images())


def test_from_torch_sees_through_compilation_and_parametrizations():
    first = nn.utils.parametrizations.weight_norm(nn.Linear(8, 8))
    second = nn.utils.parametrizations.spectral_norm(nn.Linear(8, 4))
    plain, x = nn.Sequential(first, nn.Tanh(), second).eval(), torch.randn(5, 8)
    expected = plain(x).detach()

    def never(*_):
        raise AssertionError("nothing should be compiled")

    inside = nn.Sequential(torch.compile(first, backend=never), nn.Tanh(), nn.DataParallel(second))
    plain.compile(backend=never)
    for model in [inside, torch.compile(nn.DataParallel(inside), backend=never), plain]:
        torch.testing.assert_close(Network.from_torch(model)(x), expected)


def test_what_is_no_chain_is_sent_elsewhere(tmp_path):
    from transformers import BertConfig, BertModel

    sizes = {"hidden_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1, "vocab_size": 9}
    model = BertModel(BertConfig(intermediate_size=8, **sizes))
    with pytest.raises(InputError, match=r"sparseline\.torch\.accelerate"):
        Network.from_torch(model)
    model.save_pretrained(tmp_path)
    for path in [tmp_path, tmp_path / "config.json", tmp_path / "model.safetensors"]:
        with pytest.raises(InputError, match=r"sparseline\.torch\.accelerate"):
            Network.load(path)
    torch.onnx.export(
        nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8)).eval(),
        (torch.ones(2, 8),),
        tmp_path / "m.onnx",
    )
    with pytest.raises(InputError, match=r"LayerNormalization.*sparseline\.onnx\.session"):
        Network.load(tmp_path / "m.onnx")


RANDOM = np.random.default_rng(0)
TABLE = (RANDOM.standard_normal((200, 6)) * [1, 2, 3, 1, 1, 5] + [0, 1, -2, 0, 9, 2000]).astype(
    "f4"
)
CLASSES = RANDOM.integers(3, size=200)
TARGETS = {
    "binary": CLASSES > 0,
    "classes": CLASSES,
    "words": np.array(["ant", "bee", "cat"])[CLASSES],
    "labels": RANDOM.integers(2, size=(200, 3)),
    "number": TABLE[:, 1] + CLASSES,
    "numbers": TABLE[:, :3] + 1,
}


def perceptron(kind, activation):
    return kind(hidden_layer_sizes=(30, 20), activation=activation, max_iter=10, random_state=0)


@pytest.mark.parametrize(
    ("target", "steps"),
    [
        ("binary", [perceptron(neural_network.MLPClassifier, "relu")]),
        ("classes", [perceptron(neural_network.MLPClassifier, "tanh")]),
        ("words", [decomposition.PCA(4), perceptron(neural_network.MLPClassifier, "logistic")]),
        ("labels", [perceptron(neural_network.MLPClassifier, "identity")]),
        ("number", [preprocessing.MinMaxScaler(), perceptron(neural_network.MLPRegressor, "relu")]),
        ("numbers", [perceptron(neural_network.MLPRegressor, "tanh")]),
        ("binary", [linear_model.LogisticRegression()]),
        ("words", [linear_model.LogisticRegression()]),
        ("number", [linear_model.Lasso(0.1)]),
        ("numbers", [linear_model.LinearRegression()]),
    ],
)
@pytest.mark.parametrize("kind", ["f4", "f8"])
def test_scikit_learn(tmp_path, target, steps, kind):
    model = pipeline.make_pipeline(preprocessing.StandardScaler(), *steps)
    model.fit(
        TABLE.astype("f8"), TARGETS[target].astype(int) if target == "binary" else TARGETS[target]
    )
    onnx.save(skl2onnx.to_onnx(model, TABLE[:1].astype(kind)), tmp_path / "m.onnx")
    if (target, kind, type(steps[0])) == ("binary", "f8", linear_model.LogisticRegression):
        with pytest.raises(InputError, match="ReduceSum"):  # It divides by the sum of each row.
            Network.load(tmp_path / "m.onnx")
        return
    expected = getattr(model, "predict_proba", model.predict)(TABLE.astype("f8"))
    found = Network.load(tmp_path / "m.onnx")(TABLE)
    np.testing.assert_allclose(found, expected.reshape(len(TABLE), -1), 1e-4, 1e-4)
