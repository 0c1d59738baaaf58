"""What answers are worth, with a dataset's published identities in the place of a person.

python tools/simulate_answers.py cow_faces.csv:animals RUN +experiment=cpu

RUN was trained without labels, as benchmark_suite.py does. There is one answer for every three
training images, in five rounds. Each training starts afresh, so all have the same steps.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from benchmark_suite import arguments_of

import reid
from reid.cli import grouping
from reid.cli.arguments import quote
from reid.cli.launch import compose
from reid.constraints.answers import Answer
from reid.review.choosing import choose_questions
from reid.support.devices import keep_freed_memory, pick_device
from reid.support.sheets import write_csv

ROUNDS = 5
IMAGES_PER_ANSWER = 3  # AAS's published results have about 660 answers for 2,000 images.


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", metavar="DATASET:PRESET")
    parser.add_argument("run")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--random", action="store_true", help="ask about random pairs")
    parser.add_argument("--wrong", type=float, default=0, help="the share of wrong answers")
    parser.add_argument("--train-after", type=int, nargs="+", default=[2, ROUNDS], metavar="ROUND")
    parser.add_argument("--out", type=Path, help="keep the runs and the answers here")
    return parser.parse_args()


def answer(
    images: grouping.Images, a: int, b: int, wrong_share: float, rng: np.random.Generator
) -> Answer:
    """What the identities say of two images, or now and then the opposite."""
    same = images.records[a].identity == images.records[b].identity
    if rng.random() < wrong_share:
        same = not same
    paths = images.subjects.paths
    return Answer(paths[a], paths[b], "same" if same else "different")


def train_with(answers: list[Answer], run: Path, options: argparse.Namespace) -> None:
    """Train afresh into the folder `run`, and print the score."""
    file = run.with_suffix(".csv")
    write_csv(file, Answer._fields, answers)
    arguments = [*arguments_of(options.dataset), *options.overrides, f"answers={quote(file)}"]
    score = reid.fit(*arguments, out=run)["final"]["mAP"]
    same = sum(one.answer == "same" for one in answers)
    print(f"{len(answers):,} answers, {same:,} same: mAP {100 * score:.1f}", flush=True)


def main() -> None:
    options = parse_options()
    keep_freed_memory()
    rng, device = np.random.default_rng(0), pick_device("auto")
    answers: list[Answer] = []
    run, images = options.run, None
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(options.out or scratch)
        for number in range(1, max(options.train_after) + 1):
            config = compose("review", [f"run={quote(run)}", "answers=null"])
            review = grouping.grouping_options(grouping.GroupingOptions, config)
            if images is None:
                images = grouping.images_of(review, device)
            total = len(images.records) - len(images.subjects.held_out)  # Those come last.
            count = total // IMAGES_PER_ANSWER // ROUNDS
            if options.random:
                pairs = [rng.choice(total, 2, replace=False) for _ in range(count)]
            else:
                questions, _ = choose_questions(review, images, answers, None, count, device)
                pairs = [(question.a, question.b) for question in questions]
            answers += [answer(images, a, b, options.wrong, rng) for a, b in pairs]
            if number in options.train_after:
                run = home / f"round{number}"
                train_with(answers, run, options)
                images = None  # The new model embeds them again.


if __name__ == "__main__":
    main()
