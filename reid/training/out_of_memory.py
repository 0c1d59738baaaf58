"""What a run says when it does run out of memory."""

import contextlib
from collections.abc import Iterator

from reid.support.errors import UserError
from reid.training.budget import is_out_of_memory
from reid.training.settings import Settings

CURES = {
    "training step": ("raise train.accumulate", "set train.recompute=true"),
    "refresh": ("lower refresh.batch_size", "set refresh.device to another card or to cpu"),
    "images": ("set train.store=host",),
}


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
        for part, cures in CURES.items():
            if advice := settings.advice(*cures):
                lines.append(f"For the {part}, {advice}.")
        lines.append(
            "A resume may change all of these; `python -m reid.profiler` finds values that fit."
        )
        raise UserError("\n".join(lines)) from error
