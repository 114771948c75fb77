"""Tries everything that needs a GPU, in one short visit to a host with no network and no Redis."""
