"""From the options of `reid.review` to its questions and its page."""

from dataclasses import dataclass

from reid.catalogue.answer_files import read_answer_file
from reid.catalogue.opening import is_catalogue
from reid.cli.grouping import GroupingOptions, images_of, read_answers
from reid.constraints.answers import Answer
from reid.review.choosing import choose_questions
from reid.review.sheet import filled_in, write_questions
from reid.support.console import log
from reid.support.errors import require, within
from reid.web.offline import write_review_page

MAX_QUESTIONS = 2000


@dataclass(frozen=True, kw_only=True)
class ReviewOptions(GroupingOptions):
    """conf/review.yaml explains each."""

    questions: int
    sample: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        within("questions", self.questions, 1, MAX_QUESTIONS)


def review(options: ReviewOptions) -> None:
    with options.hardware() as device:
        answers, replies = read_answers(options.answers)
        images = images_of(options, device)
        require(images.data.paths is not None, f"{options.features} needs `paths`, for pictures.")
        typed_in = filled_in(options.out)
        answers += [answer for answer, _ in typed_in]
        replies += [answer for answer, _ in typed_in if answer.a != answer.b]
        questions, upright = choose_questions(
            options, images, answers, replies if options.sample else None, options.questions, device
        )
        write_questions(options.out, questions, images.subjects, typed_in)
        earlier = list(dict.fromkeys(_answers_in_sheets(options) + typed_in))
        write_review_page(options.out, questions, images.subjects, earlier, upright)
    shortfall = ""
    if len(questions) < options.questions:
        shortfall = f", since no more than that of the {options.questions:,} are open"
    log.info(
        f"Wrote {len(questions):,} questions{shortfall}. Open {options.out / 'review.html'}, "
        "answer them, and give the file that it saves to train, cluster or review as answers=FILE."
    )


def _answers_in_sheets(options: ReviewOptions) -> list[tuple[Answer, str]]:
    """The page saves these again with the new ones, so that one file holds them all."""
    found = []
    for path in options.answers:
        if not is_catalogue(path):
            found += read_answer_file(path).answers
    return found
