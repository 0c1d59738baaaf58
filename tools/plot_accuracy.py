"""Plot mAP against wall-clock time for runs trained with `eval.every`, and time a race.

The race is to the last run's final score. Evaluation is left out of all times.
"""

import argparse
from pathlib import Path

from matplotlib.figure import Figure

from reid.telemetry.journal import read_spans
from reid.telemetry.logged import LoggedRun


def curve(folder: Path) -> list[tuple[float, float]]:
    """(seconds since the run began, mAP in percent) at each evaluation."""
    pauses = [span for span in read_spans(folder) if span.name == "evaluation"]
    points = []
    for time, score in LoggedRun.read(folder).curve("scores", "mAP", scale=100):
        paused = sum(min(span.seconds, time - span.start) for span in pauses if span.start < time)
        points.append((time - paused, score))
    return points


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, nargs="+", help="each is labelled by its folder's name")
    parser.add_argument("--out", type=Path, default=Path("accuracy.png"))
    options = parser.parse_args()
    curves = []
    for folder in options.runs:
        points = curve(folder)
        if not points:
            parser.error(f"{folder} has no scores. Train on labelled data with eval.every=1.")
        curves.append((folder.resolve().name, points))
    _, last_runs_points = curves[-1]
    time_to_beat, goal = last_runs_points[-1]

    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.axhline(goal, color="grey", linestyle=":", linewidth=1)
    for name, points in curves:
        axes.plot(*zip(*points, strict=True), marker="o", markersize=4, label=name)
        final_time, final_score = points[-1]
        print(f"{name} ends at {final_score:.1f} mAP after {final_time:.0f} s.")
        if reached := [time for time, score in points if score >= goal]:
            print(f"  It has {goal:.1f} by {reached[0]:.0f} s: {reached[0] / time_to_beat:.2f} ×.")
    axes.set(xlabel="Seconds, without evaluation", ylabel="mAP (%)", xlim=0, ylim=0)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(options.out, dpi=120)


if __name__ == "__main__":
    main()
