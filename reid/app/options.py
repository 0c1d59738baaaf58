"""The command's options, and what they change in the plan."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from reid.app import sources
from reid.app.plan import Plan
from reid.cli.options import CommandOptions
from reid.cli.recipes import SUBJECTS
from reid.support.errors import one_of, require, within


@dataclass(frozen=True, kw_only=True)
class AppOptions(CommandOptions):
    """conf/app.yaml explains each."""

    photos: Path | None
    format: str | None
    preset: str | None
    answers: list[Path]
    port: int
    browser: bool
    training: list[str]

    def __post_init__(self) -> None:
        super().__post_init__()
        within("port", self.port, 0, 65535)
        if self.preset:
            one_of("preset", self.preset, *SUBJECTS)
        for path in self.answers:
            require(path.exists(), f"{path} does not exist. Check answers=.")


def planned(plan: Plan, options: AppOptions, has_photos: bool, has_cuda: bool) -> Plan:
    """The plan with what is given now. What is not given stays as it was.

    Once the catalogue has photos, other `photos` count only when its own are found among them.
    """
    photos = str(options.photos.absolute()) if options.photos else plan.photos
    require(photos or has_photos, "photos is missing. Give photos=DIR; --help says more.")
    if photos and photos != plan.photos:
        require(Path(photos).exists(), f"{photos} does not exist. Check photos=.")
    answers = [str(path.absolute()) for path in options.answers]
    changed = dataclasses.replace(
        plan,
        photos=plan.photos if has_photos and plan.photos else photos,
        format=options.format or (plan.format if has_photos or photos == plan.photos else None),
        preset=options.preset or plan.preset,
        training=options.training or plan.training,
        small=not has_cuda,
        paused=plan.paused or not photos,  # A catalogue from elsewhere is trained only if asked.
        answers=list(dict.fromkeys(plan.answers + answers)),
    )
    if changed.photos != plan.photos:
        changed = dataclasses.replace(changed, named=0, names=None)
    sources.method_for(changed)  # This refuses a wrong setting before it is stored.
    return changed
