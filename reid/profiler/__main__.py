from reid.cli.launch import launch
from reid.profiler import main

if __name__ == "__main__":
    launch("profiler", main)
