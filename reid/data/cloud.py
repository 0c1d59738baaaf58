"""Files whose contents are only in the cloud: iCloud's, OneDrive's, Dropbox's and Google Drive's.

Before macOS 14, iCloud put a hidden stub in place of such a file. The other services, and iCloud
since, leave the file with a flag, and download it when it is opened.
"""

import os
from collections.abc import Iterable

from reid.data.records import Finding

_DATALESS = 0x40000000  # macOS's SF_DATALESS
_ON_DEMAND = 0x1000 | 0x40000 | 0x400000  # Windows' OFFLINE, RECALL_ON_OPEN and …_ON_DATA_ACCESS
CURE = (
    "Download them: choose “Download Now” or “Always keep on this device” for their folder, and "
    "start again when that is done."
)


def name_behind(name: str) -> str | None:
    """The name of the file for which this one is iCloud's stub, if it is one."""
    is_stub = name.startswith(".") and name.endswith(".icloud")
    return name[1:].removesuffix(".icloud") if is_stub else None


def has_stub(path: str) -> bool:
    folder, name = os.path.split(path)
    return not os.path.exists(path) and os.path.exists(os.path.join(folder, f".{name}.icloud"))


def is_in_cloud(path: str) -> bool:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return has_stub(path)
    flags, attributes = getattr(status, "st_flags", 0), getattr(status, "st_file_attributes", 0)
    return bool(flags & _DATALESS or attributes & _ON_DEMAND)


def in_cloud(paths: Iterable[str]) -> list[str]:
    return sorted(filter(is_in_cloud, set(paths)))


def findings_on(files: list[str]) -> list[Finding]:
    """What the user should know of these files, which are all in the cloud."""
    stubs = list(filter(has_stub, files))
    flagged = sorted(set(files) - set(stubs))
    findings = []
    if stubs:
        problem = f"{len(stubs):,} file(s) are only in iCloud and cannot be read: {_some(stubs)}."
        findings.append(Finding(problem, CURE))
    if flagged:
        problem = (
            f"{len(flagged):,} file(s) are only in the cloud: {_some(flagged)}. Reading downloads "
            "each, which is slow, and fails without a connection."
        )
        findings.append(Finding(problem, CURE))
    return findings


def _some(files: list[str]) -> str:
    return ", ".join(files[:3]) + (", …" if len(files) > 3 else "")
