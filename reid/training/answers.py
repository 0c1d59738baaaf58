"""What each generation of a run knows: the answers are read again at every request."""

from pathlib import Path
from typing import NamedTuple

from reid.catalogue.answer_files import read_answer_file
from reid.catalogue.enrolment import Image
from reid.catalogue.opening import answers_in, is_catalogue, paths_in
from reid.constraints.answers import Answer, content_text
from reid.constraints.subjects import Subjects
from reid.constraints.units import Constraints
from reid.support.console import log
from reid.support.errors import UserError, require
from reid.support.files import read_json, write_json

USED = "answers_used.json"


class Change(NamedTuple):
    """All the answers that hold from one generation on."""

    generation: int
    answers: list[Answer]


class Answers:
    """Call it with a generation's number, to get the constraints for that generation.

    The run's folder records the answers of every generation, so that a resume repeats them.
    """

    def __init__(self, subjects: Subjects, paths: str | list[str] | None, out: Path) -> None:
        self.subjects, self.paths = subjects, paths_in(paths)
        contents = map(content_text, subjects.contents.tolist())
        self._images = list(map(Image, subjects.paths, contents))
        self._record = out / USED
        record = read_json(self._record) if self._record.exists() else {}
        self._last_requested: int = record.get("through", -1)
        self._changes = [
            Change(generation, [Answer(*row) for row in rows])
            for generation, rows in record.get("changes", [])
        ]
        # The latest constraints are kept, with the answers that they came from.
        self._constraints: Constraints | None = None
        self._constraints_from: list[Answer] | None = None
        self._whole_files: dict[Path, list[Answer]] = {}  # Each file, as it was last seen whole.
        self._warned: set[str] = set()

    def __call__(self, generation: int) -> Constraints | None:
        if self.paths and generation > self._last_requested:
            self._record_answers(generation)
        answers = self._recorded_for(generation)
        if answers != self._constraints_from:
            known = self.subjects.knowing(answers)
            self._constraints, self._constraints_from = known.constraints, answers
            self._warn(known.warnings)
        return self._constraints

    def _recorded_for(self, generation: int) -> list[Answer]:
        for change in reversed(self._changes):
            if change.generation <= generation:
                return change.answers
        return []

    def _record_answers(self, generation: int) -> None:
        """Read the files for a generation that has never been requested."""
        before = self._recorded_for(generation)
        answers = self._read(before)
        if answers != before:
            self._changes.append(Change(generation, answers))
            files = ", ".join(map(str, self.paths))
            log.info(f"Generation {generation} takes {len(answers):,} answers from {files}.")
        self._last_requested = generation
        write_json(self._record, {"through": generation, "changes": self._changes}, None)

    def _read(self, before: list[Answer]) -> list[Answer]:
        """The answers in the files, or those from `before` if any file cannot be used now."""
        try:
            for path in self.paths:
                if not is_catalogue(path):
                    self._require_whole(path)
            answers, warnings = answers_in(self.paths, self._images)
        except UserError as error:
            answers = before
            warnings = [f"{error} Training goes on with the {len(before):,} answers that it has."]
        self._warn(warnings)
        return answers

    def _require_whole(self, path: Path) -> None:
        """Refuse a file that holds only the start of what it held."""
        now = [answer for answer, _ in read_answer_file(path).answers]
        require(
            not _is_cut_short(now, self._whole_files.get(path, [])),
            f"{path} has lost its last answers, as if it were being copied.",
        )
        self._whole_files[path] = now

    def _warn(self, warnings: list[str]) -> None:
        """Give each warning once a run."""
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning(warning)


def _is_cut_short(now: list[Answer], then: list[Answer]) -> bool:
    """Only pairs and their answers are compared, since the last row may lack its later cells."""
    return len(now) < len(then) and all(
        (new.a, new.b, new.answer) == (old.a, old.b, old.answer)
        for new, old in zip(now, then, strict=False)
    )
