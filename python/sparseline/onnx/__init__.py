"""Whole pruned models in ONNX Runtime.

>>> session = sparseline.onnx.session("pruned.onnx")
>>> outputs = session.run(None, {"input_ids": tokens})
"""

from ._session import library_path, session, summary

__all__ = ["library_path", "session", "summary"]
