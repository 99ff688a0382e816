"""The vpr command, one module a subcommand."""
