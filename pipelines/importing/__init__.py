"""Users' tables and folders, as posts. The files are read where the command runs."""
