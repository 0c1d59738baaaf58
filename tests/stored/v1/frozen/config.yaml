format_version: 1
seed: 0
device: cpu
threads: 1
deterministic: false
dataset:
  name: market
  root: figures
  preset: people
  cache: null
  every: 1
  offset: 0
  validation: false
  holdout: 0.2
  max_unreadable: 0.1
  cameras: true
  tracks: true
  camstyle: false
  pattern: null
  columns:
    path: null
    identity: null
    camera: null
    track: null
    split: null
    left: null
    top: null
    width: null
    height: null
    box: null
  mot: null
  stride: 5
  min_score: null
model:
  backbone: micro
  weights: null
  size:
  - 32
  - 16
  last_stride: 1
  pooling: gem
  feature: neck
  rescale: true
  bn_group: null
  stripes:
  - 0
  - 2
  - 0
  - 0
  frozen: 1
augment:
  flip: true
  shift: 0.04
  crop: 1.0
  rotation: 0.0
  jitter: 0.0
  erase: 0.5
method:
  jaccard: camera
  eps: 0.5
  min_samples: 4
  k1: 20
  k2: 6
  own_k1: 6
  other_k1: 4
  own_k2: 2
  other_k2: 4
  first_k2: null
  pairs: null
  instances: 4
  temperature: 0.07
  momentum: 0.2
  _target_: reid.methods.camera_proxy.CameraProxy
  negatives: 50
  cluster_weight: 1.0
  online: false
graph:
  backend: faiss
  search: auto
  recall: 0.97
  enrich: true
  colour: 0.8
  colour_fade: 0.6
  scenes: 8
train:
  epochs: 2
  steps: 4
  batch_size: 16
  accumulate: 2
  precision: fp32
  compile: false
  recompute: false
  store: auto
optim:
  name: adam
  lr: 0.002
  backbone_lr_scale: 1.0
  weight_decay: 0.0005
  warmup: 0.05
  schedule: cosine
  decay_every: 20
refresh:
  mode: async
  every: null
  lag: null
  encode_every: 1
  warmup: 0
  replay: true
  threads: 1
  device: null
  batch_size: 128
eval:
  every: 0.0
  initial: false
  batch_size: 64
checkpoint:
  every: 1.0
  keep: 2
log:
  every: 10
  tensorboard: false
