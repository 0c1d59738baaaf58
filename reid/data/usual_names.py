"""What people usually call each of our columns, in lists, attributes, tags and keywords."""

# As `plain_name` spells them, with the plainest first.
USUAL_NAMES = {
    "identity": ("identity", "individual id", "individualid", "individual", "animal id", "name"),
    "side": (
        *("side", "flank", "flank side", "body side", "animal side", "viewpoint", "view point"),
        *("annotation.viewpoint", "annotation0.viewpoint"),  # Wildbook's.
    ),
    "camera": ("camera",),
    "track": ("track id", "track"),
    "date": ("date",),
    "time": ("time", "datetime", "date time", "timestamp", "datetimeoriginal"),
    "latitude": ("latitude", "lat", "decimallatitude", "gps lat captured"),
    "longitude": ("longitude", "lon", "lng", "long", "decimallongitude", "gps lon captured"),
}
