# How images and boxes are read. Training has these under dataset., as in dataset.pattern.
pattern: null        # A folder: a regex with the groups identity, camera, track, split, time, side.
                     # Clips: with camera and time.
scoped: true         # A camera's or a track's name holds only within its parent folders.
train_alone: false   # A folder named train is a split, even with no other split beside it.
columns:             # The file's names for our columns or attributes; or a list's numbers from 1.
  {path: null, identity: null, camera: null, track: null, split: null, side: null,
   left: null, top: null, width: null, height: null, right: null, bottom: null, box: null,
   folder: null, date: null, time: null, latitude: null, longitude: null}
ignore: []           # Columns, attributes or keywords that are not read, such as [split].
sides: true          # Read which side each image shows. Two sides are never compared by looks.
worksheet: null      # A workbook: the sheet to read; null is the only one that lists images.
splits: null         # A list: its own words for the splits, such as {fit:train,held:test}.
image_folder: null   # Where the images of a list or an annotation file are; null looks beside it.
suffix: null         # A list: an ending that its paths lack, such as .jpg.
unknown: null        # All the identities that mean "not known"; null is the usual words for that.
keyword: null        # Photos: the XMP keyword under which names stand; null is the usual ones.
day_first: null      # true reads 04/03/2025 as 4 March, and false as April 3. null lets the other
                     # dates decide, or else asks. skip leaves the doubtful dates unread.
time_zone: null      # The survey's zone, such as Africa/Nairobi or +03:00; null reads the data.
deployments: null    # A list of when each camera ran, with the columns camera, start and end.
mot: null            # Clips: the tracker's file, or a folder of them; null looks beside each clip.
clips: null          # Clips: a list with the columns clip, camera and start. null takes those from
                     # the files and folders, and false takes each clip as a camera with no clock.
first_frame: null    # Clips: whether that file counts from 0 or 1; null is 0 if it has a frame 0.
frame_size: null     # Clips: the [width,height] that the boxes are for; null checks, [] does not.
vid_stride: null     # YOLO on videos: the detector's vid_stride; null is 1 if the labels show that.
min_visibility: 0.25 # Clips: leave out boxes of which ground truth says that less is visible.
min_score: null      # Leave out boxes with a lower score; null is only 0, or 0.2 for MegaDetector.
classes: null        # The classes to keep, by name or number; null is all, or MegaDetector's animal.
shape: null          # YOLO: box, outline or pose; null reads it from the labels, if they are clear.
corners: null        # Whether boxes end in right and bottom edges, not a size; null reads the data.
turn_boxes: null     # Turn boxes with photos that EXIF turns; null reads the data.
scale_boxes: null    # Scale boxes from a stated size to the image's; null does if that is clear.
named_image: null    # VOC, LabelMe: true takes the image that a file names, and false its namesake.
recognise: true      # Read AddaxAI's, CVAT's and LabelMe's files, and keywords, unasked. Take more
                     # of COCO's and VOC's attributes, such as animal_id, for identities and tracks.
