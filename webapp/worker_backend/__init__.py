"""The server's side of `worker_interface`, on the database, Redis and storage."""
