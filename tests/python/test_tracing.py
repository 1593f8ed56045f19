"""from_torch follows a forward() as people write it, and refuses what it cannot follow."""

import math
import pickle

import pytest

from sparseline import InputError, Network

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional


class Model(nn.Module):
    def __init__(self, forward):
        super().__init__()
        torch.manual_seed(0)
        self.a, self.b, self.square = nn.Linear(12, 7), nn.Linear(7, 3), nn.Linear(7, 7)
        self.norm = nn.BatchNorm1d(7)
        self.norm.running_mean.normal_()
        self.norm.running_var.uniform_(0.5, 2)
        self.register_buffer("mask", torch.rand(7, 12) > 0.5)
        self.register_buffer("mean", torch.randn(12))
        self.compute = forward

    def forward(self, x):
        return self.compute(self, x)


def in_place(m, x):
    h = m.a(x)
    view = h.view(-1, 7)
    h *= 2
    h.relu_()
    F.hardtanh(h, 0.1, 0.9, inplace=True)
    return m.b(view)


def repeated(m, x):
    x = m.a(x)
    for _ in range(3):
        x = m.square(x).tanh()
    return x


def gelu_by_tanh(m, x):
    x = m.a(x)
    return m.b(0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))))


ROWS, IMAGES = (5, 12), (5, 3, 2, 2)
CHAINS = {  # The forward, the input's shape, and the layers.
    "view": (lambda m, x: F.log_softmax(m.b(F.relu(m.a(x.view(-1, 12)))), dim=1), IMAGES, 2),
    "size": (lambda m, x: m.a(x.view(x.size(0), -1)).softmax(-1), IMAGES, 1),
    "shape": (lambda m, x: m.a(torch.reshape(x, (x.shape[0], 12))), IMAGES, 1),
    "len": (lambda m, x: torch.sigmoid(m.a(x.reshape(len(x), -1))), IMAGES, 1),
    "flatten": (lambda m, x: m.a(torch.flatten(x.float() / 255 - 0.5, 1)), IMAGES, 1),
    "channels": (
        lambda m, x: m.a((x.view(-1, 3, 2, 2) - m.mean[:3, None, None]).flatten(1)),
        IMAGES,
        1,
    ),
    "sequence": (lambda m, x: m.b(F.gelu(m.a(x))), (2, 4, 12), 2),
    "scaling": (lambda m, x: 1 - m.a((x - m.mean) * m.mean) / 3, ROWS, 1),
    "norms": (lambda m, x: m.b(m.norm(F.silu(m.norm(m.a(x))))), ROWS, 2),
    "dropout": (lambda m, x: m.b(F.dropout(F.elu(m.a(x), 0.5), 0.5, m.training)), ROWS, 2),
    "mask": (lambda m, x: F.leaky_relu(F.linear(x, m.a.weight * m.mask), 0.2), ROWS, 1),
    "matmul": (lambda m, x: torch.addmm(m.b.bias, x @ m.a.weight.T, m.b.weight.t()), ROWS, 2),
    "sparse": (lambda m, x: torch.sparse.mm(m.mask.float().to_sparse(), x.t()).t(), ROWS, 1),
    "swish": (lambda m, x: m.b((h := m.a(x)) * torch.sigmoid(h)), ROWS, 2),
    "gelu": (gelu_by_tanh, ROWS, 2),
    "tensor": (lambda m, x: m.a(x / 255 if isinstance(x, torch.Tensor) else x), ROWS, 1),
    "converted": (lambda m, x: m.a(torch.as_tensor(x).type(torch.FloatTensor)), ROWS, 1),
    "ends": (lambda m, x: torch.maximum(m.a(x), torch.tensor(0.1)).clamp_max(0.5), ROWS, 1),
    "in place": (in_place, ROWS, 2),
    "repeated": (repeated, ROWS, 4),
}


@pytest.mark.filterwarnings("error:the model asks")
@pytest.mark.parametrize("name", CHAINS)
def test_an_ordinary_forward(name, tmp_path):
    forward, shape, layers = CHAINS[name]
    model, x = Model(forward), 2 * torch.randn(shape)
    network = Network.from_torch(model)
    assert model.training
    assert model.norm.num_batches_tracked == 0
    assert network.layers == layers
    network.save(tmp_path / "n.safetensors")
    for same in [
        network,
        Network.load(tmp_path / "n.safetensors"),
        pickle.loads(pickle.dumps(network)),
    ]:
        torch.testing.assert_close(same(x), model.eval()(x).detach(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("forward", "cause"),
    [
        (lambda m, x: (h := m.a(x)) + m.square(h), "joins two branches"),
        (lambda m, x: (h := m.a(x)) * h.tanh(), "no known activation"),
        (lambda m, x: 1 / m.a(x), "no known activation"),
        (lambda m, x: m.a(x - x.mean(0)), "mean is not supported"),
        (lambda m, x: m.a(x)[:, :2], "getitem is not supported"),
        (lambda m, x: m.a(x if x.is_cuda else -x), "is_cuda is not supported"),
        (lambda m, x: m.a(x if x.size(0) > 1 else -x), "a size of its input"),
        (lambda m, x: m.a(x * (1.0 / x.size(1))), "a size of its input"),
        (lambda m, x: m.a(x / (x.shape[0] - 1)), "a size of its input"),
        (lambda m, x: m.a(x / math.sqrt(x.size(-1))), "a size of its input"),
        (lambda m, x: m.a(x / len(x)), "a size of its input"),
        (lambda m, x: m.a(x) + torch.zeros(x.size(0), 1), "Model"),
        (lambda m, x: m.a(x).view(-1, 14), "join or split rows"),
        (lambda m, x: m.a(x).softmax(0), "only the last dimension"),
        (lambda m, x: m.b(m.a(x).softmax(1)), "must come last"),
        (lambda m, x: m.a(x).t(), "transposed"),
        (lambda m, x: F.dropout(m.a(x)), "random even in eval mode"),
        (lambda m, x: m.a(x.to(torch.int32)), "floating-point"),
        (lambda m, x: m.a(x.type("torch.LongTensor")), "floating-point"),
        (lambda m, x: m.a(x) @ m.a(x).T, "only by a constant matrix"),
        (lambda m, x: m.a(x + torch.tensor(x)), "Model"),
        (lambda m, x: (m.a(x), x), "returns a tuple"),
    ],
)
def test_anything_else_is_refused(forward, cause):
    with pytest.raises(InputError, match=rf"(?s){cause}.*sparseline\.torch\.accelerate"):
        Network.from_torch(Model(forward))


@pytest.mark.parametrize("rank", [lambda x: x.dim(), lambda x: x.ndim, lambda x: len(x.shape)])
def test_a_model_that_asks_for_the_rank_is_told_what_was_assumed(rank):
    model, x = Model(lambda m, x: m.a(x.flatten(1) / 255 if rank(x) == 4 else x)), torch.randn(ROWS)
    with pytest.warns(RuntimeWarning, match="two are assumed"):
        network = Network.from_torch(model)
    torch.testing.assert_close(network(x), model(x).detach())


def test_hooks_count():
    model, x = nn.Sequential(nn.Linear(4, 3)), torch.randn(5, 4)
    model[0].register_forward_hook(lambda module, inputs, output: 2 * output)
    torch.testing.assert_close(Network.from_torch(model)(x), model(x).detach())


def test_a_wide_sparse_weight_is_never_made_dense():
    n = 1_000_000
    layer = nn.Linear(1, 1, bias=False)
    identity = torch.sparse_csr_tensor(torch.arange(n + 1), torch.arange(n), torch.ones(n), (n, n))
    layer.weight = nn.Parameter(identity, requires_grad=False)
    assert Network.from_torch(nn.Sequential(layer, nn.BatchNorm1d(n), nn.Tanh())).edges == n


def test_a_deep_model():
    assert Network.from_torch(nn.Sequential(*[nn.Linear(2, 2), nn.ReLU()] * 3000)).layers == 3000
