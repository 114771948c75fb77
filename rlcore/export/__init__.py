"""A trained policy outside its run: in Python, as ONNX, as a policy file, as a video or as a dataset."""
