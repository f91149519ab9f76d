"""The fault harness: disturb a command, run it again, and compare with an undisturbed run.

`python -m tests.faults --help` runs it; Linux only. It knows tuwen only by its command line and by
the files in a workspace.

    scenarios  what is run, on what, and how often    inputs, website  what the commands read
    plan       the seeded trials                      stage            runs a scenario's trials
    checks     what must hold afterwards              storage          reads a workspace's files
    server     starts commands, libraries preloaded   warden           watches one, and strikes
    hook       logs storage operations                disk             a disk that fills
"""
