"""The commands. Each imports what it needs, so that the others start at once."""
