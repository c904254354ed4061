"""Stand-ins for what needs a GPU, shared by the adapters' training steps."""
