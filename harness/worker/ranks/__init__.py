"""The processes in which training steps run: one that imports the trainer, and forks the ranks."""
