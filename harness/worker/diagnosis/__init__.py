"""Explaining a fault: by a known cause, or by the settings that undo a change."""
