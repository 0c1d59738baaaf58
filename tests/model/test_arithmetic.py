"""The routines with gradients or algorithms of their own, against the plain ones."""

from unittest import mock

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from reid.model import winograd
from reid.model.pooling import pool_stripes, unit

seeds, sides = st.integers(0, 999), st.integers(1, 13)


def random(seed, *shapes):
    source = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, generator=source).requires_grad_() for shape in shapes]


def assert_alike(ours, plain, inputs):
    """Compare two results in value, and in their gradients for each of the inputs."""
    (output_gradient,) = random(0, plain.shape)

    def value_and_gradients(result):
        return [result, *torch.autograd.grad(result, inputs, output_gradient)]

    for found, expected in zip(value_and_gradients(ours), value_and_gradients(plain), strict=True):
        tolerance = 1e-4 * (1 + expected.abs().max().item())
        torch.testing.assert_close(found, expected, atol=tolerance, rtol=0)


@given(seed=seeds, height=sides, width=sides)
def test_winograds_convolution(seed, height, width):
    x, weight = random(seed, (2, 3, height, width), (5, 3, 3, 3))
    found = winograd.convolve(x, winograd.transform_filters(weight))
    assert_alike(found, F.conv2d(x, weight, padding=1), [x, weight])


def test_only_the_convolutions_that_suit_are_switched(monkeypatch):
    convolve = mock.Mock(wraps=winograd.convolve)
    monkeypatch.setattr(winograd, "convolve", convolve)
    model = nn.Sequential(
        nn.Conv2d(128, 128, 3, padding=1),  # Only this one suits.
        nn.Conv2d(128, 128, 3, padding=2, dilation=2),
        nn.Conv2d(128, 128, 3, padding=1, groups=2),
        nn.Conv2d(128, 128, 3, padding=1, padding_mode="reflect"),
        nn.Conv2d(128, 128, 3, padding=1, stride=2),
    )
    (x,) = random(0, (8, 128, 8, 8))
    expected = model(x)
    winograd.use_winograd(model)
    assert_alike(model(x), expected, [x, *model.parameters()])
    model.eval()(x)  # Evaluation keeps torch's own convolution.
    assert convolve.call_count == 1


def test_fixed_filters_follow_the_weights_when_they_are_fixed_again():
    layer = nn.Conv2d(128, 128, 3, padding=1).eval()
    (x,) = random(0, (8, 128, 8, 8))
    with torch.no_grad():
        for _ in range(2):
            layer.weight.mul_(-2)
            winograd.use_fixed_winograd(layer)
            expected = F.conv2d(x, layer.weight, layer.bias, padding=1)
            torch.testing.assert_close(layer(x), expected, atol=1e-3, rtol=0)
            assert not torch.equal(layer(x), expected)  # So it was not torch's own.


@given(seed=seeds, height=sides, stripes=st.integers(1, 5), power=st.floats(1, 5))
def test_generalised_means_of_stripes(seed, height, stripes, power):
    (maps,) = random(seed, (2, 3, height, 4))
    power = torch.tensor([power], requires_grad=True)
    plain = F.adaptive_avg_pool2d(maps.clamp(min=1e-6).pow(power), (stripes, 1)).pow(1 / power)
    plain = plain[..., 0].mT.flatten(1)
    assert_alike(pool_stripes(maps, stripes, power), plain, [maps, power])
    with torch.no_grad():
        torch.testing.assert_close(pool_stripes(maps, stripes, power), plain)


@given(seed=seeds, width=sides)
def test_unit_rows(seed, width):
    (rows,) = random(seed, (3, width + 1))
    assert_alike(unit(rows), F.normalize(rows), [rows])
