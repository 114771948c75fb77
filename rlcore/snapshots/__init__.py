"""The snapshot file: one zip of a JSON manifest and safetensors members, with no pickle."""
