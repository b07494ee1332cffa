"""`python -m pipeline` is the `turnstream` command."""

from pipeline.cli import main

main(prog_name="turnstream")
