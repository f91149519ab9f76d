"""What people touch: the command line, its output, and the demo.

May import every other package, and does so only inside the command that needs it.
"""
