"""What every other package builds on: errors, ids, the broker, storage, logging and the data folder."""
