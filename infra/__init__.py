"""Deployments: a cluster of plain processes on loopback, and the same one in containers.

No part of the product imports this; tests and benchmarks do.
"""
