"""What tuwen stores and how: records, settings, media, words, batches, shards, the workspace.

Imports no other tuwen package. Every other package imports this one first, which switches off the
libraries' telemetry before they load.
"""

from corpus import telemetry

telemetry.switch_off()
