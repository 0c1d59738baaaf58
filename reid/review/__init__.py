"""`python -m reid.review`: the pairs whose answers teach most, on a page that saves answers.csv."""

from reid.cli.launch import Config

MAX_QUESTIONS = 2000


def main(config: Config) -> None:
    from reid.cli import grouping, inputs
    from reid.cli.config import typed
    from reid.knowledge.answers import read_answers
    from reid.knowledge.opening import is_catalogue
    from reid.pages.review import filled_in, write_review
    from reid.review.choosing import with_marking
    from reid.support.console import log
    from reid.support.errors import require, within

    out, count = inputs.out_folder(config), typed(int, config["questions"], "questions")
    within("questions", count, 1, MAX_QUESTIONS)
    grouping.method_of(config)  # Refuse a bad one before any image is read.
    with inputs.hardware(config) as device:
        images = grouping.images_of(config, device, held_out=False)
        require(images.data.paths is not None, f"{config['features']} needs `paths`, for pictures.")
        filled, files = filled_in(out), grouping.answer_files(config)
        pairs = [one for file in files if not is_catalogue(file) for one in read_answers(file)[0]]
        images.answers += filled
        questions, upright = with_marking(config, images, count, device)
        write_review(out, questions, images, filled, list(dict.fromkeys(pairs + filled)), upright)
    fewer = f", since no more than that of the {count:,} are open" * (len(questions) < count)
    log.info(
        f"Wrote {len(questions):,} questions{fewer}. Open {out / 'review.html'}, answer them, and "
        "give the file that it saves to train, cluster or review as answers=FILE."
    )
