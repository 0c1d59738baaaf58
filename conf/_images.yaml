# What the commands that read images outside training take.
defaults: [_reading, _self_]

run: null            # A finished run, or its model.safetensors.
format: null         # As +dataset= in training, such as yolo; null goes by the path.
stride: 1            # Clips: keep every n-th box of a track.
max_unreadable: 0.1  # Stop if more than this share of the images is unreadable.
batch_size: 64
