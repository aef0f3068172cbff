"""Patching inside the blocks: attention, the MLP, and their heads, neurons and dimensions.

A component has one or more *units* in each block. A head is a unit of many numbers, a neuron is a
unit of one, and the whole output of attention is a single unit.

- `selftest.py` finds out which components of a model can be reached.
- `donated.py` keeps the values that the donors give.
- `patches.py` scores patches, from the first block that each changes.
- `attribution.py` estimates what a patch of each unit would do, from one gradient.
"""
