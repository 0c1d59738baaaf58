"""`reid train …`, which is `python -m reid.train …`; and so for every command."""

import runpy
import sys

COMMANDS = {
    "app": "go from a folder of photos to a catalogue, on one local page",
    "train": "train a model",
    "evaluate": "score a run, a feature file or an untrained backbone",
    "cluster": "find the individuals, and write a catalogue",
    "review": "choose pairs to ask about, on a page that saves the answers",
    "embed": "write the features of some images",
    "search": "find each query's best matches in a gallery",
    "export": "write a model as ONNX",
    "report": "write the page on a run or a sweep",
    "doctor": "check this computer and a dataset",
    "profiler": "find the fastest settings that fit",
}


def main() -> None:
    name = sys.argv.pop(1) if len(sys.argv) > 1 else "--help"
    if name in COMMANDS:
        sys.path.insert(0, "")  # As `python -m` does, so that a method's module is found.
        runpy.run_module(f"reid.{name}", run_name="__main__", alter_sys=True)
        return
    usage = "Usage: reid COMMAND [key=value …]. `reid COMMAND --help` lists its settings.\n\n"
    usage += "\n".join(f"  {command:10}{job}" for command, job in COMMANDS.items())
    if name not in ("-h", "--help"):
        print(
            f"Error: {name} is not a command. Use one of: {', '.join(COMMANDS)}.", file=sys.stderr
        )
        sys.exit(2)
    print(usage)


if __name__ == "__main__":
    main()
