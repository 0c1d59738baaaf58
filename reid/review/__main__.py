from reid.cli.launch import launch
from reid.review import main

if __name__ == "__main__":
    launch("review", main)
