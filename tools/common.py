"""What the tools share: synthetic features, a trainer without a run folder, and timing."""

import contextlib
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from reid.cli.config import create_method, training_settings
from reid.cli.launch import compose
from reid.data.images import TrainingImages, training_images
from reid.data.labelled import read_labelled
from reid.data.splits import read_splits
from reid.data.store import ImageStore
from reid.model.backbones import create_backbone
from reid.model.encoder import Encoder
from reid.model.files import place
from reid.model.pretrained import create_encoder
from reid.model.stages import stages_of
from reid.retrieval.features import Features
from reid.support.devices import autocast, pick_device
from reid.telemetry.timeline import Timeline
from reid.training.distributed import World
from reid.training.savings import fit_memory
from reid.training.trainer import Trainer
from reid.training.whitening import drop_stale_whitening

# The images in each split of MSMT17.
MSMT_TRAIN, MSMT_QUERY, MSMT_GALLERY = 32_621, 11_659, 82_161
MSMT_ALL = MSMT_TRAIN + MSMT_QUERY + MSMT_GALLERY
MSMT_IMAGES_EACH = 31  # The mean for one of its training identities.

# The make-up of synthetic features. These were chosen by hand.
VISITS = 5  # An identity makes so many, each to one camera.
SIZE_SPREAD = 0.7  # The sizes of identities and of cameras are log-normal, with this sigma.
FAMILY_SIZE = 20  # The mean number of identities that look alike.
WEIGHTS = {"family": 0.5, "identity": 0.55, "camera": 0.3, "visit": 0.35, "image": 0.5}


def synthetic_features(
    count: int, dim: int, cameras: int = 15, seed: int = 0, each: int = MSMT_IMAGES_EACH
) -> Features:
    """Features (count, dim) of identities that have `each` images on average."""
    rng = np.random.default_rng(seed)
    people = max(2, count // each)
    sizes, traffic = rng.lognormal(0, SIZE_SPREAD, people), rng.lognormal(0, SIZE_SPREAD, cameras)
    identity = rng.choice(people, count, p=sizes / sizes.sum())
    visit = rng.integers(VISITS, size=count)
    camera_of_visit = rng.choice(cameras, (people, VISITS), p=traffic / traffic.sum())
    camera = camera_of_visit[identity, visit]
    return features_for(identity, camera, VISITS * identity + visit, dim, rng)


def features_for(
    identity: np.ndarray, camera: np.ndarray, visit: np.ndarray, dim: int, rng: np.random.Generator
) -> Features:
    """Features like a trained model's, for images with these identities, cameras and visits.

    All three are numbered from 0. A feature is a sum of random vectors for its image's family of
    look-alikes, its identity, its camera, its visit and the image itself. Its dimensions are then
    scaled so that their variances fall as 1/rank.
    """
    people = identity.max() + 1
    family = rng.integers(max(1, people // FAMILY_SIZE), size=people)[identity]
    source = torch.Generator().manual_seed(int(rng.integers(2**31)))
    owners = {"family": family, "identity": identity, "camera": camera, "visit": visit}
    parts = []
    for name, owner in owners.items():
        vectors = WEIGHTS[name] * torch.randn(owner.max() + 1, dim, generator=source)
        parts.append((vectors, torch.from_numpy(owner)))
    spectrum = (torch.randperm(dim, generator=source) + 10.0) ** -0.5
    features = torch.randn(len(identity), dim, generator=source).mul_(WEIGHTS["image"])
    for rows in torch.arange(len(identity)).split(4096):  # In blocks, to keep the peak memory low.
        summed = features[rows] + sum(vectors[owner[rows]] for vectors, owner in parts)
        features[rows] = F.normalize(summed * spectrum)
    return Features(features.numpy(), identities=identity, cameras=camera)


def images_from(pixels: Any, cameras: np.ndarray) -> TrainingImages:
    """Training images from uint8 (count, height, width, 3), an array or a tensor."""
    count = len(pixels)
    store = ImageStore([None] * count, tuple(pixels.shape[1:3]), np.arange(count), {}, pixels)
    tracks, times = np.full(count, -1), np.full(count, np.nan)
    return TrainingImages(store, np.arange(count)[:, None], cameras, tracks, times)


def make_trainer(overrides: list[str], images: TrainingImages | None = None) -> Trainer:
    """The trainer of `python -m reid.train` with these arguments, with no logs or evaluation."""
    settings = training_settings(compose("train", overrides))
    device, encoder = pick_device(settings.device), create_encoder(settings.model, settings.seed)
    drop_stale_whitening(encoder, settings)
    if images is None:
        images = training_images(read_splits(settings.dataset), encoder.size, settings.dataset)
        settings, _ = fit_memory(settings, encoder, images, 1, device)
    sources = [read_labelled(source, encoder.size) for source in settings.sources]
    method, encoder = create_method(settings.method), place(encoder, device)
    return Trainer(settings, method, images, encoder, World(), Timeline(), labelled_sets=sources)


def _plain_backbone(encoder: Encoder) -> torch.nn.Module:
    """The encoder's backbone as timm makes it, with the same weights and the same frozen layers."""
    config = encoder.config
    net = create_backbone(config.backbone, encoder.size, config.last_stride)
    if config.stripes:
        net = stages_of(net).cut(net, max(encoder.stripes))
    net.load_state_dict(encoder.backbone.state_dict(), strict=False)
    for name, parameter in encoder.backbone.named_parameters():
        with contextlib.suppress(AttributeError):  # The plain one may lack a pooling layer.
            net.get_parameter(name).requires_grad_(parameter.requires_grad)
    for name in encoder.eval_modules:
        net.get_submodule(name).eval()
    return net.to(encoder.device, memory_format=torch.channels_last)


def bare_model(trainer: Trainer, head: bool = False) -> Callable[[], None]:
    """One step of a plain timm model with the trainer's layers: forward, backward and fused Adam.

    It has no augmentation, BatchNorm groups, memory or checks, and nearly no loss. It pools by a
    plain average, or with `head` by GeM and a neck as re-identification models usually write them.
    """
    net, device = _plain_backbone(trainer.encoder), trainer.device
    power = torch.full((1,), 3.0, device=device, requires_grad=True)
    neck = torch.nn.BatchNorm1d(trainer.encoder.dim, device=device)
    trained = [p for p in (*net.parameters(), power, neck.weight) if p.requires_grad]
    optimiser = torch.optim.Adam(trained, 1e-6, fused=True)
    shape = (trainer.settings.train.batch_size, *trainer.encoder.size, 3)
    images = torch.randn(shape, device=device).permute(0, 3, 1, 2)

    def step() -> None:
        with autocast(device, trainer.learner.precision):
            maps = net(images)
        if head:
            pooled = maps.float().clamp(min=1e-6).pow(power).mean((2, 3)).pow(1 / power)
            pooled = F.normalize(neck(pooled))
        else:
            pooled = F.adaptive_avg_pool2d(maps, 1) if maps.ndim == 4 else maps
        pooled.float().square().mean().backward()
        optimiser.step()
        optimiser.zero_grad()

    return step


def seconds(work: Callable[[], object]) -> float:
    """Wall-clock time, including all that `work` queues on a GPU."""
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    began = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - began


def isolated(function: Callable[..., Any], *arguments: object) -> Any:
    """Call a function in a new process, so that the peak memory it sees is its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
