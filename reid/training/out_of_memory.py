"""What a run says when it does run out of memory."""

import contextlib
from collections.abc import Iterator

from reid.support.errors import UserError
from reid.training.budget import is_out_of_memory
from reid.training.settings import Settings


@contextlib.contextmanager
def explain_out_of_memory(settings: Settings) -> Iterator[None]:
    """Turn a failed allocation into an error that names the savings which are not yet taken."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        first_sentence = str(error).partition(". ")[0]
        lines = [f"Out of memory ({first_sentence[:120]})."]
        for part, cures in _cures(settings).items():
            if cures:
                lines.append(f"For the {part}, {', or '.join(cures)}.")
        lines.append(
            "A resume may change all of these; `python -m reid.profiler` finds values that fit."
        )
        raise UserError("\n".join(lines)) from error


def _cures(settings: Settings) -> dict[str, list[str]]:
    """For each part of a run that needs memory, the savings that are not yet taken."""
    cures = {
        "training step": ["raise train.accumulate"],
        "refresh": ["lower refresh.batch_size", "set refresh.device to another card or to cpu"],
        "images": [],
    }
    if not settings.train.recompute:
        cures["training step"].append("set train.recompute=true")
    if settings.train.store != "host":
        cures["images"].append("set train.store=host")
    return cures
