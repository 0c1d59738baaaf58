# python -m reid.app photos=DIR out=DIR: from a folder of photos to a catalogue, on one local page.
defaults: [_command, _self_]

photos: null   # A folder, a list or a file of boxes. Later starts with the same out need none.
format: null   # As +dataset= in training, such as yolo; null goes by the path.
preset: null   # people, vehicles, animals, objects or overhead; null asks on the page.
port: 0        # 0 takes any free one.
browser: true  # Open the page.
training: []   # More arguments for reid.train, such as "['dataset.classes=[lynx]']".
