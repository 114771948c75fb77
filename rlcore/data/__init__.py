"""Where training data comes from: the sampler, the normalizer, replay buffers, datasets and returns."""
