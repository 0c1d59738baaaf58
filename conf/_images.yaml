# What the commands that read a folder or a spreadsheet of images take.
run: null            # A finished run, or its model.safetensors.
pattern: null        # As dataset.pattern, for a folder.
columns:             # As dataset.columns, for a spreadsheet.
  {path: null, identity: null, camera: null, track: null, split: null,
   left: null, top: null, width: null, height: null, box: null}
max_unreadable: 0.1  # Stop if more than this share of the images is unreadable.
batch_size: 64
