"""Users' own code: how it is stored, who may run it, and how a worker checks it."""
