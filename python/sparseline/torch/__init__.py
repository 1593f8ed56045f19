"""Pruned PyTorch models, faster and smaller.

>>> model = sparseline.torch.accelerate(model)
>>> print(sparseline.torch.summary(model))
"""

import torch

if torch.__version__ < "2.8":
    raise ImportError(f"sparseline.torch needs PyTorch 2.8 or later, not {torch.__version__}")

from ._accelerate import accelerate, restore
from ._file import save
from ._load import load
from ._module import SparseLinear
from ._summary import summary

__all__ = ["SparseLinear", "accelerate", "load", "restore", "save", "summary"]
