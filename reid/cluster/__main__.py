from reid.cli.launch import launch
from reid.cluster import main

if __name__ == "__main__":
    launch("cluster", main)
