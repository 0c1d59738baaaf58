"""Comparing saved galleries."""

from reid.support.formats import GALLERY
from reid.support.trees import load_tree, map_tensors


def contents(path):
    """A file's tree, in a form that `==` compares exactly, even where it holds NaN."""
    return map_tensors(
        lambda tensor: (tensor.dtype, tensor.shape, tensor.numpy().tobytes()),
        load_tree(path, GALLERY),
    )
