defaults:
  - _command
  - _graph
  - _self_
  - dataset: demo
  - method: camera_proxy

run: null         # A finished run: its training images, with its method unless method= is given.
features: null    # Or an .npz; every row is labelled.
preview: []       # Values of eps or tau to compare on one search, such as [0.4,0.5,0.6].
catalogue: false  # Write catalogue.html for a feature file too, from its paths.
trust: false      # Let a stored run name a method from outside reid, whose code then runs.
batch_size: 64

hydra:
  help:
    header: "python -m reid.cluster run=DIR | features=FILE.npz: find the individuals."
