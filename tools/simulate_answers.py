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
from reid.knowledge.answers import COLUMNS, Answer
from reid.review.choosing import with_marking
from reid.support.devices import keep_freed_memory, pick_device
from reid.support.sheets import write_csv

ROUNDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", metavar="DATASET:PRESET")
    parser.add_argument("run")
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("--random", action="store_true", help="ask about random pairs")
    parser.add_argument("--wrong", type=float, default=0, help="the share of wrong answers")
    parser.add_argument("--train-after", type=int, nargs="+", default=[2, ROUNDS], metavar="ROUND")
    parser.add_argument("--out", type=Path, help="keep the runs and the answers here")
    options = parser.parse_args()
    keep_freed_memory()
    rng, device, answers = np.random.default_rng(0), pick_device("auto"), list[Answer]()
    run, images = options.run, None
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(options.out or scratch)
        for number in range(1, max(options.train_after) + 1):
            config = compose("review", [f"run={quote(run)}", "answers=null"])
            images = images or grouping.images_of(config, device, held_out=False)
            images.answers, paths, count = answers, images.subjects.paths, len(images.records)
            if options.random:
                pairs = [rng.choice(count, 2, replace=False) for _ in range(count // 3 // ROUNDS)]
            else:
                questions, _ = with_marking(config, images, count // 3 // ROUNDS, device)
                pairs = [question[:2] for question in questions]
            for a, b in pairs:
                same = images.records[a].identity == images.records[b].identity
                same ^= rng.random() < options.wrong
                answers.append(Answer(paths[a], paths[b], "same" if same else "different"))
            if number in options.train_after:
                run, images, file = home / f"round{number}", None, home / f"round{number}.csv"
                write_csv(file, COLUMNS, answers)
                given = [
                    *arguments_of(options.dataset),
                    *options.overrides,
                    f"answers={quote(file)}",
                ]
                score = reid.fit(*given, out=run)["final"]["mAP"]
                same = sum(answer.answer == "same" for answer in answers)
                print(f"{len(answers):,} answers, {same:,} same: mAP {100 * score:.1f}", flush=True)


if __name__ == "__main__":
    main()
