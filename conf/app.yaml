# python -m reid.app photos=DIR out=DIR: from a folder of photos to a catalogue, on local pages.
defaults: [_command, _self_]

photos: null   # A folder, a list or a file of boxes. Later starts need it only if it has moved.
format: null   # As +dataset= in training, such as yolo; null goes by the path.
preset: null   # people, vehicles, animals, objects or overhead; null asks on the page.
answers: null  # Decisions to bring in: a colleague's folder, or files as a.csv,b.csv.
port: 0        # 0 takes the last start's if that is free, and else any.
browser: true  # Open the page.
training: []   # More arguments for reid.train, such as "['dataset.classes=[lynx]']".
