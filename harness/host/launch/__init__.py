"""From a command, a script or a config file to the trainings that it would start."""
