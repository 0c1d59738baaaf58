from reid.cli.launch import launch
from reid.doctor import main

if __name__ == "__main__":
    launch("doctor", main)
