"""Reading a team's run: the framework's own parser, and the targets that its config reaches."""
