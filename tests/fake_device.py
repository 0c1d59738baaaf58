"""A device that is not there. Its tensors compute on the CPU, but obey a GPU's rules.

torch's FakeTensorMode holds no data, so it cannot run a graph whose shapes depend on values.
"""

import re

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_map

DEVICE = torch.device("lazy", 0)
aten = torch.ops.aten
COPIES = (aten.copy_, aten._to_copy)
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
PRODUCTS = (aten.mm, aten.addmm, aten.addmm_, aten.bmm, aten.baddbmm, aten.mv, aten.addmv, aten.dot)
# From the documentation of `torch.use_deterministic_algorithms`, for what we might call.
UNREPEATABLE = re.compile(
    r"(nan)?median\.dim|histc|put_?\.|nll_loss2d_forward|max_unpool"
    r"|(_?adaptive_(avg|max)_pool|fractional_max_pool|reflection_pad|grid_sampler_).d_backward"
    r"|upsample_(linear|bilinear|bicubic|trilinear).d_backward"
)


class HostRead(AssertionError):
    """The host would have had to wait for the device."""


class MixedDevices(AssertionError):
    """One operation got tensors from both the host and the device."""


class RefusedByCuda(AssertionError):
    """CUDA would have raised for this operation."""


class Remote(torch.Tensor):
    """A tensor on the device. Its data is `inner`, on the CPU."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, data):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls,
            data.shape,
            strides=data.stride(),
            storage_offset=data.storage_offset(),
            dtype=data.dtype,
            device=DEVICE,
        )
        tensor.inner = data
        return tensor

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return dispatch(func, args, kwargs or {}, may_wait=True)

    def tolist(self):
        return self.cpu().tolist()

    def __repr__(self):
        return f"Remote({self.inner})"


class FakeDevice(TorchDispatchMode):
    """Enter it in each thread that makes tensors. While not `may_wait`, a host read raises."""

    may_wait = True

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return dispatch(func, args, kwargs or {}, self.may_wait)


def dispatch(func, args, kwargs, may_wait):
    """Check one operation against the rules, and then run it on the CPU."""
    tensors = [leaf for leaf in tree_flatten((args, kwargs))[0] if isinstance(leaf, torch.Tensor)]
    remote = [tensor for tensor in tensors if isinstance(tensor, Remote)]
    local = [tensor for tensor in tensors if not isinstance(tensor, Remote) and tensor.ndim]
    if remote and local and func.overloadpacket not in COPIES:
        raise MixedDevices(str(func))
    if remote and refused(func, args, kwargs):
        raise RefusedByCuda(str(func))
    on_device = result_is_on_device(func, args, kwargs, bool(remote))
    if remote and not may_wait and (not on_device or waits(func, args, kwargs)):
        raise HostRead(str(func))

    wrappers = {id(tensor.inner): tensor for tensor in remote}
    args, kwargs = tree_map(lambda x: x.inner if isinstance(x, Remote) else x, (args, kwargs))
    if kwargs.get("device"):
        kwargs = {**kwargs, "device": torch.device("cpu")}
    result = func(*args, **kwargs)

    def wrap(value):
        if not (on_device and isinstance(value, torch.Tensor)):
            return value
        if func._schema.is_mutable and id(value) in wrappers:  # It worked in place.
            return wrappers[id(value)]
        return Remote(value)

    return tree_map(wrap, result)


def result_is_on_device(func, args, kwargs, has_remote_input):
    if func.overloadpacket is aten.copy_:
        return isinstance(args[0], Remote)
    asked = kwargs.get("device")
    return has_remote_input if asked is None else asked.type == DEVICE.type


def refused(func, args, kwargs):
    """Whether CUDA raises for what a CPU computes, always or with `deterministic=true`."""
    if func.overloadpacket in PRODUCTS:
        return not args[1].is_floating_point()
    if func.overloadpacket is aten.bincount:
        return len(args) > 1 and args[1] is not None
    return bool(UNREPEATABLE.match(func.__name__))


def waits(func, args, kwargs):
    """Whether the host needs a value from the device, for a number or for a shape."""
    if func.overloadpacket in INDEXING:
        return any(index is not None and index.dtype == torch.bool for index in args[1])
    shaped_by_data = torch.Tag.dynamic_output_shape in func.tags and not kwargs.get("output_size")
    return shaped_by_data or torch.Tag.data_dependent_output in func.tags
