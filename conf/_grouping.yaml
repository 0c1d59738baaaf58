# What cluster and review share.
run: null      # A run: its images, with its method unless method= is given.
features: null # Or an .npz; every row is labelled.
answers: null  # Files that the pages saved, as a.csv,b.csv; null takes the run's.
labels: null   # Hold the groups to the identities that are given; null is the run's train.labels.
link_with: start  # For a run's own clips: its starting weights, or run for its trained ones.
trust: false   # Let a stored run name a method from outside reid, whose code then runs.
batch_size: 64
