# python -m reid.train: train a re-identification model without labels.
#
#   +dataset=     market, msmt, cuhk03, personx, veri, vehicleid, veri_wild, folder, csv, mot,
#                 coco, megadetector, addaxai, yolo, voc, cvat, labelme or camtrap; with none, a
#                 synthetic demo
#   +experiment=  cpu, cpu_METHOD such as cpu_ice, vit, stripes, or a published recipe:
#                 gsmlp, mmcl, ssml, cluster_contrast, ca_jaccard, cap, o2cap, spcl, ice, pplr
#   method=       camera_proxy, cluster_contrast, spcl, ice, pplr, gsmlp, mmcl, ssml, knn, threshold
#   model=        resnet18, resnet34, resnet50, resnet101, resnet50_ibn, osnet, dinov2_small,
#                 dino_small, clip_base, megadescriptor, tiny
#
# ${recipe:NAME} is the value of that name in the table in reid/cli/recipes.py.
defaults:
  - _command
  - _graph
  - recipes
  - _self_
  - dataset: demo
  - method: camera_proxy
  - pinned: null                 # A published recipe puts its own values in place of all ours.
  - optional fitted: ${dataset}  # Changes to these defaults that suit one dataset.
  - experiment: null
  - model: null

out: runs/${now:%Y-%m-%d_%H-%M-%S_%f}
resume: null          # The folder of a run or a sweep to go on with. It needs no other argument.
trust: false          # Let a stored run name a method from outside reid, whose code then runs.
answers: null         # Files that the pages saved, or a catalogue; read again for every generation.
sources: []           # Labelled datasets to learn from too, such as [market,mine.csv].
objective: mAP        # The validation score that a job returns to a sweeper.
seed: 0
deterministic: false  # Ask CUDA for repeatable results, which the CPU always gives.

preset: ${dataset.preset}  # people, vehicles, animals, objects or overhead

graph:
  colour: ${recipe:colour}
  scenes: ${recipe:scenes}
  aids_until: ${recipe:whiten_until}
  marks_from: ${recipe:marks_from}
  upright: ${recipe:upright}

model:
  backbone: resnet50   # A timm name, torchvision/NAME for its ResNets, resnet50_ibn_a or osnet_x1_0.
  weights: pretrained  # pretrained, a Hugging Face name, a file, a finished run, or null.
  family: convolutional  # With preset, these two choose the recipe. model= sets the family ...
  scale: full            # ... and +experiment=cpu sets the scale to small.
  size: ${recipe:size}   # [height, width]
  last_stride: ${recipe:last_stride}  # 1 doubles the side of a ResNet's last feature map.
  # Horizontal stripes pooled from each of the four stages. [0,4,4,0] joins four of the second and
  # third, and drops the fourth. null pools the last map whole. A transformer's stages are the
  # quarters of its blocks.
  stripes: ${recipe:stripes}
  frozen: ${recipe:frozen}  # The first stages, with the stem, that do not learn.
  freeze_statistics: true  # Their BatchNorm statistics and dropout stand still too.
  pooling: gem         # gem, average, or token: the backbone's own pooling, such as a class token.
  drop_path: 0         # The chance that the last block is skipped in training; earlier ones less.
  mean: null           # The input that the weights expect, such as [0.5,0.5,0.5] for each of these;
  std: null            # null takes timm's record of the backbone.
  ceil_pool: null      # A ResNet's max-pool as fast-reid has it; null is true for its files.
  feature: neck        # What retrieval uses: the neck's output, or pooled, its input.
  whiten: 10           # At the end, shrink the directions in which a cluster's images vary over this
                       # many times the mean. null turns that off.
  whiten_until: ${recipe:whiten_until}  # A run of more steps is not whitened.
  rescale: true        # Bring loaded convolutions to unit norm; the function stays the same.
  bn_group: null       # Images that share BatchNorm statistics; null is 64, or the largest
                       # divisor of a process's batch below that.

augment:
  flip: ${recipe:flip}
  shift: 0.04   # Pad and crop, as a share of the height: 10 pixels of 256.
  crop: ${recipe:crop}  # The least share of the area that a random crop keeps.
  rotation: ${recipe:rotation}  # Degrees either way.
  jitter: ${recipe:jitter}  # The most change of brightness, contrast and saturation.
  erase: 0.5    # The chance that a random box is erased.
  blur: 0       # The chance of a Gaussian blur, with a sigma of up to 2 pixels of 256.

train:
  epochs: 50
  steps: 200        # Optimiser steps in an epoch.
  batch_size: 128   # Over all processes and passes.
  labels: false     # Learn from the identities that are given; empty ones stay unknown.
  accumulate: 1     # Forward passes for each step, on each process.
  precision: auto   # fp32, bf16, fp16, or auto: 16 bits where the hardware gains from them.
  compile: auto     # Use torch.compile: true, false, or auto: on CUDA from 5,000 steps.
  cuda_graphs: false  # Replay the compiled model as a CUDA graph.
  teacher: null     # Average the weights over the steps, keeping this share, such as 0.999. The
                    # average makes the tables, and is the model that is scored and saved.
  recompute: false  # Activation checkpointing: less memory, more time.
  save_memory: true  # Where a card is too small, take the savings that leave the learning as it is.
  store: auto       # Where images are kept: host, device, or auto: on a GPU if they fit.

optim:
  name: adam              # adam, adamw, muon, or sgd with Nesterov momentum 0.9
  lr: ${recipe:lr}
  backbone_lr_scale: 1.0  # The backbone's learning rate over the rest's.
  layer_decay: 1.0        # Each backbone layer's learning rate over that of the next.
  weight_decay: 5.0e-4
  decay_norms: null       # Decay norms, biases and tokens too; null is true for adam and sgd only.
  warmup: 0.05            # The share of the run over which the rate rises.
  schedule: cosine        # cosine, or step: a tenth after each decay_every epochs.
  decay_every: 20

refresh:
  mode: async      # async, or blocking: wait for a generation as soon as it is requested.
  every: null      # Steps between generations; null is one epoch.
  lag: null        # Steps from request to install; null is the shortest that hides a refresh,
                   # or 0 when blocking and on mps.
  measure_lag: null  # Time each refresh, and set the next one's lag by it. null does so on CUDA,
                     # unless a lag is given. It is off when blocking or deterministic.
  encode_every: 1  # Encode for every n-th generation; the others start from the live memory.
  warmup: 0        # Generations after the first that have no lag.
  replay: true     # Apply the updates made during the lag to the new memory.
  threads: null    # The worker's own compute threads. null shares threads: on a CPU, training
                   # and the worker each take half while both have work.
  device: null     # A device of the refresh's own, such as cuda:1.
  batch_size: null # Images in a slice of encoding; null is 512 on CUDA and 64 elsewhere.
  cache_gib: 4     # The most memory for keeping the frozen stages' output of every image.

eval:
  every: 0       # Epochs between scores during the run; 0 is never.
  initial: true  # Score the untrained model too.
  batch_size: 64

checkpoint:
  every: null  # Epochs between checkpoints, such as 0.25; 0 is only at the end or on a signal.
               # null is each epoch, but on a GPU at most one in five minutes.
  keep: 2

log:
  every: 10           # Steps for each line of metrics.jsonl.
  tensorboard: false  # Each of these trackers gets the settings, the curves and the scores,
  mlflow: false       # and needs the extra of its name.
  wandb: false
  table: false        # Keep each newest table as table.npz, a feature file. The app reads it.

hydra:
  callbacks:
    sweep_report: {_target_: reid.cli.sweeps.SweepWatcher}
