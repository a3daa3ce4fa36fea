"""The `deltarule` command. Each subcommand parses its options, calls a workflow and prints.

Anything that imports NumPy is imported inside the subcommands, so that `--help` is fast.
"""
