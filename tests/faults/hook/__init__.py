"""On PYTHONPATH, this folder puts the hook into every process that a command starts."""
