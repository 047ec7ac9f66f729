"""Readers for the public datasets, in the folders that they are downloaded as.

A reader is a module with `NAME`, `recognises(root)` and `read(root, split)`.
"""

from . import citystreet, cvcs, multiviewx, pets, wildtrack

READERS = cvcs, citystreet, pets, wildtrack, multiviewx
