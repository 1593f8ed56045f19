import os
from pathlib import Path

import pytest

# Each test gets an empty cache folder, in which Hugging Face's models would be fetched again.
_CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
os.environ.setdefault("HF_HOME", str(_CACHE / "huggingface"))


@pytest.fixture
def cuda():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    return torch.device("cuda", 0)


@pytest.fixture(params=["cpu", "cuda"])
def where(request):
    """Each of PyTorch's devices."""
    import torch

    return request.getfixturevalue("cuda") if request.param == "cuda" else torch.device("cpu")
