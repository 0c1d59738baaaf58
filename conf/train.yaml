defaults:
  - _command
  - _graph
  - _self_
  - dataset: demo
  - method: camera_proxy
  - optional fitted: ${dataset}  # Changes to these defaults that suit one dataset.
  - experiment: null
  - model: null

out: runs/${now:%Y-%m-%d_%H-%M-%S}
resume: null          # A run folder to go on with. It needs no other argument.
trust: false          # Let a stored run name a method from outside reid, whose code then runs.
seed: 0
deterministic: false  # Ask CUDA for repeatable results, which the CPU always gives.

preset: ${dataset.preset}  # people, vehicles or animals
presets:
  people: {size: [256, 128], small_size: [128, 64], flip: true}
  vehicles: {size: [224, 224], small_size: [96, 96], flip: true}
  animals: {size: [224, 224], small_size: [96, 96], flip: false}  # An animal's two sides differ.

model:
  backbone: resnet50   # A timm name, or torchvision/NAME for its ResNets.
  weights: pretrained  # pretrained, a Hugging Face name, a file, a finished run, or null.
  size: ${presets.${preset}.size}  # [height, width]
  last_stride: 1       # 1 doubles the side of a ResNet's last feature map.
  stripes: null        # Horizontal stripes pooled from each of a ResNet's four stages. [0,4,4,0]
                       # joins four of the second and third, and drops the fourth. null pools the
                       # last map whole.
  frozen: 0            # A ResNet's first stages, with its stem, that do not learn.
  pooling: gem         # gem or average
  feature: neck        # What retrieval uses: the neck's output, or pooled, its input.
  rescale: true        # Bring loaded convolutions to unit norm; the function stays the same.
  bn_group: null       # Images that share BatchNorm statistics; null is 64 where that divides a pass.

augment:
  flip: ${presets.${preset}.flip}
  shift: 0.04   # Pad and crop, as a share of the height: 10 pixels of 256.
  crop: 1.0     # The least share of the area that a random crop keeps.
  rotation: 0   # Degrees either way.
  jitter: 0     # Brightness, contrast and saturation change by up to this share.
  erase: 0.5    # The chance that a random box is erased.

train:
  epochs: 50
  steps: 200        # Optimiser steps in an epoch.
  batch_size: 128   # Over all processes and passes.
  accumulate: 1     # Forward passes for each step, on each process.
  precision: auto   # fp32, bf16, fp16, or auto: 16 bits where the hardware gains from them.
  compile: false    # Use torch.compile.
  recompute: false  # Activation checkpointing: less memory, more time.
  store: auto       # Where images are kept: host, device, or auto: on a GPU if they fit.

optim:
  name: adam              # adam, adamw, or sgd with Nesterov momentum 0.9
  lr: 3.5e-4
  backbone_lr_scale: 1.0  # The backbone's learning rate over the rest's.
  weight_decay: 5.0e-4
  warmup: 0.05            # The share of the run over which the rate rises.
  schedule: cosine        # cosine, or step: a tenth after each decay_every epochs.
  decay_every: 20

refresh:
  mode: async      # async, or blocking: wait for a generation as soon as it is requested.
  every: null      # Steps between generations; null is one epoch.
  lag: null        # Steps from request to install; null is half of every, or 0 when blocking.
  encode_every: 1  # Encode for every n-th generation; the others start from the live memory.
  warmup: 0        # Generations after the first that have no lag.
  replay: true     # Apply the updates made during the lag to the new memory.
  threads: null    # The worker's compute threads; null is the same as threads.
  device: null     # A device of the refresh's own, such as cuda:1.
  batch_size: 128  # Images in a slice of encoding. Short slices let training's kernels through.

eval:
  every: 0       # Epochs between scores during the run; 0 is never.
  initial: true  # Score the untrained model too.
  batch_size: 64

checkpoint:
  every: 1  # Epochs between checkpoints, such as 0.25; 0 is only at the end or on a signal.
  keep: 2

log:
  every: 10           # Steps for each line of metrics.jsonl.
  tensorboard: false  # Write TensorBoard scalars too; needs the tensorboard extra.

hydra:
  help:
    header: |-
      python -m reid.train: train a re-identification model without labels.

        +dataset=     market, msmt, veri, folder, csv or mot; with none, a synthetic demo
        +experiment=  cpu, vit, or a published recipe: gsmlp, mmcl, ssml, cluster_contrast,
                      ca_jaccard, cap, o2cap
        method=       camera_proxy, cluster_contrast, gsmlp, mmcl, ssml, knn, threshold
        model=        resnet18, resnet34, resnet50, resnet101, dinov2_small, tiny
