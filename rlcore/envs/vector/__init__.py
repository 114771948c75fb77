"""Several environments behind one interface of arrays, which is all that the sampler knows of them."""
