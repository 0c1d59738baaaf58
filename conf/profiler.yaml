# python -m reid.profiler, with a training command's arguments: write profile.json.
defaults: [train, _self_]

out: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}

profile:
  batch_sizes: null  # Such as [32,64]; null is half, once and twice train.batch_size.
  repeats: 3         # Timed passes after the warm-up.
  rows: 12           # The slowest layers to print; profile.json has all.
  search: true       # Also search for the best settings.
  memory_gib: null   # The cap for that search; null is what the device has free.
