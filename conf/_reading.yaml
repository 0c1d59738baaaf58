# How images and boxes are read. Training has these under dataset., as in dataset.pattern.
pattern: null        # A folder: a regex with the groups identity, camera, track, split, time.
scoped: true         # A camera's or a track's name holds only within its parent folders.
train_alone: false   # A folder named train is a split, even with no other split beside it.
columns:             # A list: the file's names for our columns, or their numbers from 1.
  {path: null, identity: null, camera: null, track: null, split: null,
   left: null, top: null, width: null, height: null, right: null, bottom: null, box: null,
   folder: null, date: null, time: null, latitude: null, longitude: null}
ignore: []           # A list: columns that are not read, such as [split].
splits: null         # A list: its own words for the splits, such as {fit:train,held:test}.
image_folder: null   # A list or a JSON file: where its paths start; null is the file's folder.
suffix: null         # A list: an ending that its paths lack, such as .jpg.
unknown: null        # All the identities that mean "not known"; null is the usual words for that.
mot: null            # Clips: the tracker's file, or a folder of them; null looks beside each clip.
first_frame: null    # Clips: whether that file counts from 0 or 1; null is 0 if it has a frame 0.
min_visibility: 0.25 # Clips: leave out boxes of which ground truth says that less is visible.
min_score: null      # Leave out boxes with a lower score; null is only 0, or 0.2 for MegaDetector.
classes: null        # The classes to keep, by name or number; null is all, or MegaDetector's animal.
shape: null          # YOLO: box, outline or pose; null reads it from the labels, if they are clear.
corners: null        # Whether boxes end in right and bottom edges, not a size; null reads the data.
turn_boxes: null     # COCO, VOC: turn boxes with photos that EXIF turns; null reads the data.
