from reid.app import main
from reid.cli.launch import launch

if __name__ == "__main__":
    launch("app", main)
