"""The command line: its options, its commands and its exit codes."""
