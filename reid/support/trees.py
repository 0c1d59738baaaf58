"""Nested data that holds tensors: walking it, and storing it without pickle."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
import torch
from torch import Tensor

from reid.support.errors import UserError
from reid.support.files import atomic
from reid.support.formats import CHECKPOINT, Format

T = TypeVar("T")


def tensors_in(tree: Any) -> Iterator[Tensor]:
    """Every tensor inside dataclasses, mappings, lists and tuples."""
    if isinstance(tree, Tensor):
        yield tree
    elif dataclasses.is_dataclass(tree):
        for field in dataclasses.fields(tree):
            yield from tensors_in(getattr(tree, field.name))
    elif isinstance(tree, Mapping | list | tuple):
        for item in tree.values() if isinstance(tree, Mapping) else tree:
            yield from tensors_in(item)


def map_tensors(change: Callable[[Tensor], Tensor], tree: T) -> T:
    """The same structure, with `change` applied to each tensor."""
    result: Any = tree
    if isinstance(tree, Tensor):
        result = change(tree)
    elif dataclasses.is_dataclass(tree):
        result = type(result)(**map_tensors(change, vars(tree)))
    elif isinstance(tree, Mapping):
        result = {key: map_tensors(change, item) for key, item in tree.items()}
    elif isinstance(tree, list | tuple):
        result = type(tree)(map_tensors(change, item) for item in tree)
    return result


def digest(tensors: Mapping[str, Tensor]) -> str:
    """SHA-256 of the names and bytes of some tensors."""
    state = hashlib.sha256()
    for name in sorted(tensors):
        state.update(name.encode())
        if tensors[name].numel():
            flat = tensors[name].detach().cpu().contiguous().reshape(-1)
            state.update(flat.view(torch.uint8).numpy().data)
    return state.hexdigest()


def take_apart(tree: Any) -> tuple[str, dict[str, Tensor]]:
    """The structure as JSON, and host copies of its tensors."""
    tensors: dict[str, Tensor] = {}

    def plain(value: Any) -> Any:
        if not isinstance(value, Tensor):
            return vars(value)
        name = str(len(tensors))
        tensors[name] = value.detach().to("cpu", copy=True).contiguous()
        return {"__tensor__": name}

    return json.dumps(tree, default=plain), tensors


def put_together(text: str, tensors: Mapping[str, Tensor]) -> Any:
    """Undo `take_apart`. Dataclasses come back as dicts, and tuples as lists."""
    return json.loads(
        text, object_hook=lambda item: tensors[item["__tensor__"]] if "__tensor__" in item else item
    )


def save_tree(path: Path, tree: Any, kind: Format = CHECKPOINT) -> None:
    """As a safetensors file: the tensors, and a header with the rest and a checksum."""
    text, tensors = take_apart(tree)
    header = {"format_version": str(kind.version), "tree": text, "sha256": _checksum(text, tensors)}
    save_tensors(path, tensors, header)


def save_tensors(path: Path, tensors: dict[str, Tensor], header: dict[str, str]) -> None:
    """Through `save_file`, since `save` holds the interpreter lock for as long as it copies."""
    with atomic(path) as scratch:
        scratch.touch()
        usual_mode = scratch.stat().st_mode  # safetensors would let only the owner read it.
        try:
            safetensors.torch.save_file(tensors, scratch, header)
        except safetensors.SafetensorError as error:
            raise OSError(str(error)) from error
        scratch.chmod(usual_mode)


def load_tree(path: Path, kind: Format = CHECKPOINT) -> Any:
    data = path.read_bytes()
    try:
        tensors = safetensors.torch.load(data)
        header = _header(data)
        version = kind.check(path, header["format_version"])
        if header["sha256"] != _checksum(header["tree"], tensors):
            raise ValueError("its checksum does not match")
    except (safetensors.SafetensorError, ValueError, KeyError) as error:
        raise DamagedFile(f"{path} is damaged ({error}). Restore it from a copy.") from error
    return kind.upgrade(path, version, put_together(header["tree"], tensors))


def _header(data: bytes) -> dict[str, str]:
    """A safetensors file starts with eight bytes of length, and then that much JSON."""
    length = int.from_bytes(data[:8], "little")
    return json.loads(data[8 : 8 + length])["__metadata__"]


class DamagedFile(UserError):
    """A stored file is cut short or altered."""


def _checksum(text: str, tensors: Mapping[str, Tensor]) -> str:
    return hashlib.sha256((text + digest(tensors)).encode()).hexdigest()
