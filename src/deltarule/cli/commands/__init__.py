"""One module per subcommand. The docstring of each command function is its `--help` text."""
