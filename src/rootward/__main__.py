from rootward.cli import main

main(prog_name="rootward")
