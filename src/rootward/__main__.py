from rootward.cli import run

run()
