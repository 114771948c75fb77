"""Saves, restores and compares the attributes of objects that were not written to be saved, with no pickle.

Plain state is numbers, text, arrays, random generators, and the containers and objects that hold them.
"""
