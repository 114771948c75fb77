"""What a worker may ask of the server, and the data that goes each way. It imports no Django."""
