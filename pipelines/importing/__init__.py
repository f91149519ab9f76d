"""Users' tables, folders and shards, as posts. The files are read where the command runs.

Each format has a file that gives `Row`s; `formats` picks one, and `rows` makes posts of them.
"""
