"""The command's options, and what they change in the plan."""

from dataclasses import dataclass, replace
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


def other_photos(plan: Plan, options: AppOptions) -> Path | None:
    """The command's `photos`, unless the plan has them, or the page has put them right since."""
    given = options.photos.absolute() if options.photos else None
    is_corrected = str(given) == plan.given_photos and plan.photos and Path(plan.photos).exists()
    return None if is_corrected or str(given) == plan.photos else given


def planned(plan: Plan, options: AppOptions, has_photos: bool, has_cuda: bool) -> Plan:
    """The plan with what is given now. The same command as before undoes nothing of the page's.

    Once the catalogue has photos, other `photos` count only when its own are found among them.
    """
    if other := other_photos(plan, options):
        require(other.exists(), f"{other} does not exist. Check photos=.")
        plan = replace(plan, given_photos=str(other))
        if not (has_photos and plan.photos):
            plan = replace(plan, photos=str(other), format=None, named=0, names=None)
    require(plan.photos or has_photos, "photos is missing. Give photos=DIR; --help says more.")
    if options.preset not in (None, plan.given_preset):
        plan = replace(plan, preset=options.preset, given_preset=options.preset)
    answers = [str(path.absolute()) for path in options.answers]
    plan = replace(
        plan,
        format=options.format or plan.format,
        training=options.training or plan.training,
        small=not has_cuda,
        paused=plan.paused or not plan.photos,  # A catalogue from elsewhere trains only if asked.
        answers=list(dict.fromkeys(plan.answers + answers)),
    )
    sources.method_for(plan)  # This refuses a wrong setting before it is stored.
    return plan
